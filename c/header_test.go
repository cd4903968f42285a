package c_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opdiff/opdiff"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/tensor"
	"github.com/opdiff/opdiff/variants/external"
)

var (
	asC       = []string{"cc", "-std=c99"}
	asCPP     = []string{"c++", "-x", "c++", "-std=c++11"}
	sanitized = []string{"cc", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"}
)

func compile(t *testing.T, compiler []string, source string) string {
	t.Helper()
	if _, err := exec.LookPath(compiler[0]); err != nil {
		t.Skip(err)
	}
	program := filepath.Join(t.TempDir(), "kernel")
	args := slices.Concat(compiler[1:], []string{"-Wall", "-Wextra", "-Werror", "-pedantic", "-o", program})
	text, err := exec.Command(compiler[0], append(args, "-I.", source, "-lm")...).CombinedOutput()
	if err != nil {
		empty := exec.Command(compiler[0], append(args, "-x", "c", "-")...)
		empty.Stdin = strings.NewReader("int main(void) { return 0; }\n")
		if slices.Equal(compiler, sanitized) && empty.Run() != nil {
			t.Skip("cc has no sanitizers")
		}
		t.Fatalf("%v\n%s", err, text)
	}
	return program
}

func TestTheStarterPasses(t *testing.T) {
	program := compile(t, asC, "starter/kernel.c")
	opdiff.Check(t, external.Command(program), opdiff.Cases(30), opdiff.Where("len<=70,hv<=4,dk<=20,dv<=20"), opdiff.Dir(t.TempDir()))
}

func TestABackwardPass(t *testing.T) {
	program := compile(t, asC, "testdata/softmax.c")
	opdiff.Check(t, external.Command(program), opdiff.Cases(30), opdiff.Where("rows<=9,cols<=200"), opdiff.Dir(t.TempDir()))
}

func TestAsC(t *testing.T) {
	program := compile(t, asC, "testdata/add.c")
	opdiff.Check(t, external.Command(program), opdiff.Cases(30), opdiff.Where("n<=2000"), opdiff.Dir(t.TempDir()))
	testReplies(t, program, "host")
	testConversions(t, open(t, program))
	kernel := open(t, program)
	for _, dtype := range []tensor.DType{tensor.F8E4M3, tensor.F8E5M2} {
		x := tensor.New(dtype, 3)
		if _, err := kernel.Run(t.Context(), call("peek", x, x)); !strings.Contains(fmt.Sprint(err), "7f") {
			t.Errorf("the margin of %s is not NaN: %v", dtype, err)
		}
	}
}

func TestAsCPPOnAMockDevice(t *testing.T) {
	testReplies(t, compile(t, asCPP, "testdata/add.c"), "device")
}

func TestWithSanitizers(t *testing.T) {
	t.Setenv("ASAN_OPTIONS", "detect_leaks=0") // which needs ptrace
	program := compile(t, sanitized, "testdata/add.c")
	testReplies(t, program, "device")
	testHeaders(t, program)
}

func open(t *testing.T, program string, args ...string) op.Kernel {
	t.Helper()
	kernel, _, err := external.Command(program, args...).Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { kernel.(io.Closer).Close() })
	return kernel
}

func call(do string, x, y tensor.Tensor) op.Call {
	return op.Call{
		Tensors: map[string]tensor.Tensor{"x": x, "y": y},
		Attrs:   map[string]string{"do": do, "text": "<\"é\u2028\\>", "scale": "0.25", "on": "1"},
	}
}

func testReplies(t *testing.T, program, memory string) {
	tests := [][2]string{
		{"", "[11 22 33]"},
		{"print", "[11 22 33]"},
		{"time", "[11 22 33]"},
		{"in place", "[11 22 33]"},
		{"declared change", "[11 22 33]"},
		{"skip", "[11 22 NaN]"},
		{"overread", "[21 32 NaN]"},
		{"refuse", "no tile of 3"},
		{"change and refuse", "no tile of 3"},
		{"echo", "error: <\"é\u2028\\> 0.25 1"},
		{"overrun", "fault: wrote 2 elements in the margin after out [3], first at flat index 3"},
		{"overrun and refuse", "fault: wrote 2 elements in the margin after out"},
		{"underrun", "fault: wrote 1 element in the margin before y [3], first at flat index -1"},
		{"scale margin", "fault: wrote 1 element in the margin after x"},
		{"scratch", "fault: wrote 1 element in the margin after workspace [4]"},
		{"change", "fault: changed 1 element of the input y [3], first at flat index 1"},
	}
	if memory == "device" {
		tests = append(tests, [2]string{"lose device", "crash"})
	}
	x, y := tensor.Of(tensor.F32, []int{3}, []float32{1, 2, 3}), tensor.Of(tensor.F32, []int{3}, []float32{10, 20, 30})
	kernel := open(t, program, memory)
	for _, test := range tests {
		do, want := test[0], test[1]
		reply, err := kernel.Run(t.Context(), call(do, x, y))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(tensor.Values[float32](reply.Tensors["out"]))
		}
		if !strings.Contains(got, want) || errors.Is(err, op.ErrUnsupported) != strings.HasPrefix(want, "no tile") {
			t.Errorf("%q on the %s: got %s, want %s", do, memory, got, want)
		}
		if (reply.KernelTime > 0) != (do == "time") {
			t.Errorf("%q: the kernel's time is %v", do, reply.KernelTime)
		}
		if failure, ok := errors.AsType[*op.Failure](err); ok && failure.Fatal {
			kernel = open(t, program, memory)
		}
	}
}

// testConversions widens every 16-bit value, and narrows each tie and its neighbours.
func testConversions(t *testing.T, kernel op.Kernel) {
	convert := func(do string, x tensor.Tensor, to tensor.DType) {
		reply, err := kernel.Run(t.Context(), call(do, x, tensor.New(to, 1)))
		if err != nil {
			t.Fatal(err)
		}
		from := tensor.Values[float64](x)
		for i, got := range tensor.Values[float64](reply.Tensors["out"]) {
			if want := to.Round(from[i]); math.Float64bits(got) != math.Float64bits(want) && !(math.IsNaN(got) && math.IsNaN(want)) {
				t.Fatalf("%g as %s is %g, want %g", from[i], to, got, want)
			}
		}
	}
	for _, dtype := range []tensor.DType{tensor.F16, tensor.BF16} {
		all := tensor.New(dtype, 1<<16)
		for i := range 1 << 16 {
			binary.LittleEndian.PutUint16(all.Data[2*i:], uint16(i))
		}
		convert("widen", all, tensor.F32)
		values := tensor.Values[float32](all)
		hard := []float32{65519.996, 65520, 1e5, 1e-10, math.MaxFloat32, math.Float32frombits(0x7F800001)}
		for i, value := range values[1:] {
			tie := float32((float64(values[i]) + float64(value)) / 2)
			hard = append(hard, value, tie, math.Nextafter32(tie, 0), math.Nextafter32(tie, 2*tie))
		}
		convert("narrow", tensor.Of(tensor.F32, []int{len(hard)}, hard), dtype)
	}
}

func testHeaders(t *testing.T, program string) {
	frame := func(header string) []byte {
		framed := binary.LittleEndian.AppendUint64([]byte("OPDIFF1\n"), uint64(8+len(header)+4))
		return append(binary.LittleEndian.AppendUint64(framed, uint64(len(header))), header+"\x00\x00\x00\x00"...)
	}
	entry := func(shape, span string) string {
		return `{"dtype":"F32","shape":` + shape + `,"data_offsets":` + span + `}`
	}
	one := entry("[1]", "[0,4]")
	for _, test := range []struct {
		request []byte
		want    string
	}{
		{frame(` { "x" : ` + one + `,"\u0079":` + one + `,"new":{"dtype":"F4","shape":[8],"more":[{"a":null},-1e3],"data_offsets":[0,4]},
			"__metadata__":{"do":"echo","text":"\ud83d\ude00\/","scale":"2"}} `), `"message":"😀/ 2 0"`},
		{frame(`{"x":` + one + `}`), "no input named y"},
		{frame(`{"x":` + entry("[2]", "[0,8]") + `}`), "within the frame"},
		{frame(`{"x":` + entry("[2]", "[0,4]") + `}`), "fit the shape"},
		{frame(`{"x":` + entry("[-1]", "[0,4]") + `}`), "list of sizes"},
		{frame(`{"x":` + entry("[1,1,1,1,1,1,1,1,1]", "[0,4]") + `}`), "list of sizes"},
		{frame(`{"x":` + entry("[4294967296,4294967296]", "[0,0]") + `}`), "huge size"},
		{frame(`{"x":{"more":` + strings.Repeat("[", 1000)), "less nesting"},
		{frame(`{"__metadata__":{` + strings.Repeat(`"a":"b",`, 1000)), "less metadata"},
		{frame(`{"x`), "the end of a string"},
		{frame(`{"x\`), "an escape"},
		{frame(`{"\u12`), "hexadecimal"},
		{frame(`{}{`), "the end of the header"},
		{frame(`{}`)[:20], "the rest of the frame"},
		{slices.Replace(frame(`{}`), 16, 17, 99), "a header within the frame"},
		{[]byte("this is no frame at all"), "opdiff check --"},
	} {
		command := exec.Command(program)
		command.Stdin = bytes.NewReader(test.request)
		text, _ := command.CombinedOutput()
		if status := command.ProcessState.ExitCode(); !strings.Contains(string(text), test.want) || status != 0 && status != 2 {
			t.Errorf("%.80q: exit status %d and %q, want %q", test.request, status, text, test.want)
		}
	}
}
