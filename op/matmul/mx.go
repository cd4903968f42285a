package matmul

import "math"

// A Format is an element type of the OCP Microscaling (MX) specification.
type Format string

// The formats.
const (
	E4M3 Format = "fp8_e4m3"
	E5M2 Format = "fp8_e5m2"
	E2M1 Format = "fp4_e2m1"
)

// Block is how many elements along K share one scale.
const Block = 32

// ScaleBias is the E8M0 code of 1: a code stands for 2 to the power of code − ScaleBias.
const ScaleBias = 127

// An Encoding describes a format's codes: a sign bit, then exponent and mantissa, with subnormals.
type Encoding struct {
	Mantissa       int  // in bits
	MinExp, MaxExp int  // of the normal numbers
	Largest        byte // the code of the largest finite number
	Sign           byte // the bit
}

// Encoding returns f's parameters.
func (f Format) Encoding() Encoding {
	switch f {
	case E4M3:
		return Encoding{Mantissa: 3, MinExp: -6, MaxExp: 8, Largest: 0x7e, Sign: 0x80}
	case E5M2:
		return Encoding{Mantissa: 2, MinExp: -14, MaxExp: 15, Largest: 0x7b, Sign: 0x80}
	}
	return Encoding{Mantissa: 1, MinExp: 0, MaxExp: 2, Largest: 0x7, Sign: 0x8}
}

// Encode returns the code nearest to the finite x, ties to even. It saturates.
func (e Encoding) Encode(x float64) byte {
	bits := math.Float64bits(x)
	exp := min(max(int(bits>>52&0x7ff)-1023, e.MinExp), e.MaxExp+1)
	steps := math.RoundToEven(math.Abs(x) * math.Float64frombits(uint64(1023+e.Mantissa-exp)<<52))
	// A mantissa that rounds up carries into the exponent.
	code := min(float64((exp-e.MinExp)<<e.Mantissa)+steps, float64(e.Largest))
	return byte(code) | byte(bits>>63)*e.Sign
}

func (f Format) decode(code byte) float32 {
	e := f.Encoding()
	magnitude := int(code & (e.Sign - 1))
	binade := max(magnitude>>e.Mantissa-1, 0)
	x := math.Ldexp(float64(magnitude-binade<<e.Mantissa), e.MinExp+binade-e.Mantissa)
	if f == E5M2 && magnitude == int(e.Largest)+1 {
		x = math.Inf(1)
	} else if magnitude > int(e.Largest) {
		x = math.NaN()
	}
	if code&e.Sign != 0 {
		x = -x
	}
	return float32(x)
}

var decoded = map[Format]*[256]float32{E4M3: E4M3.table(), E5M2: E5M2.table(), E2M1: E2M1.table()}

func (f Format) table() *[256]float32 {
	var values [256]float32
	for code := range values {
		values[code] = f.decode(byte(code))
	}
	return &values
}

// packing returns how many elements share an element of the tensor.
func (f Format) packing() int {
	if f == E2M1 {
		return 2
	}
	return 1
}

func (f Format) unpack(dst []float32, data []byte) {
	values := decoded[f]
	if f.packing() == 1 {
		for i := range dst {
			dst[i] = values[data[i]]
		}
		return
	}
	for i := range dst {
		dst[i] = values[data[i/2]>>(i%2*4)&0xf]
	}
}

func decodeScale(code byte) float32 {
	if code == 0xff {
		return float32(math.NaN())
	}
	return float32(math.Ldexp(1, int(code)-ScaleBias))
}
