package tensor

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nlpodyssey/safetensors"
)

func sample() File {
	return File{
		Metadata: map[string]string{"scale": "0.5"},
		Tensors: map[string]Tensor{
			"half":    Of(F16, []int{3}, []float64{1, -2, 0.5}),
			"brain":   Of(BF16, []int{1, 1}, []float64{3}),
			"double":  Of(F64, []int{2}, []float64{0.1, 0.2}),
			"lengths": Of(I32, []int{2}, []int{7, -1}),
			"scalar":  Of(I64, []int{}, []int{1 << 40}),
			"empty":   New(F32, 0, 4),
		},
	}
}

func TestFileSurvivesEncoding(t *testing.T) {
	got, err := Decode(sample().Encode())
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(sample(), got); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]int{7, -1}, Values[int](got.Tensors["lengths"])); diff != "" {
		t.Error(diff)
	}
}

func TestAnotherReaderAgrees(t *testing.T) {
	other, err := safetensors.Deserialize(sample().Encode())
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range sample().Tensors {
		got, ok := other.Tensor(name)
		if !ok || !bytes.Equal(got.Data(), want.Data) || !strings.EqualFold(got.DType().String(), string(want.DType)) {
			t.Errorf("%s was read as %v", name, got)
		}
	}
}

func withHeader(header string, bodyBytes int) []byte {
	data := binary.LittleEndian.AppendUint64(nil, uint64(len(header)))
	return append(append(data, header...), make([]byte, bodyBytes)...)
}

var badFiles = map[string][]byte{
	"only 3 bytes":       {1, 2, 3},
	"header claims":      []byte("plain text, not tensors"),
	"exceeded max depth": withHeader(strings.Repeat("[", 10_001), 0),
	"not a JSON object":  withHeader(`[1]`, 0),
	"strings to string":  withHeader(`{"__metadata__":{"scale":1}}`, 0),
	"needs a dtype":      withHeader(`{"x":{"shape":[1]}}`, 4),
	"truncated":          withHeader(`{"x":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}`, 7),
	"takes 12 bytes":     withHeader(`{"x":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}}`, 8),
	"negative size":      withHeader(`{"x":{"dtype":"F32","shape":[-1,-2],"data_offsets":[0,8]}}`, 8),
	"offsets span 0":     withHeader(`{"x":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]}}`, 0),
}

func TestDecodeNamesTheCause(t *testing.T) {
	for cause, data := range badFiles {
		if _, err := Decode(data); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error with %q", err, cause)
		}
	}
}

func TestUnknownTypesAreKept(t *testing.T) {
	f, err := Decode(withHeader(`{"mask":{"dtype":"BOOL","shape":[3],"data_offsets":[0,3]}}`, 3))
	if err != nil || f.Tensors["mask"].String() != "bool[3]" {
		t.Errorf("got %v, %v", f, err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(sample().Encode())
	for _, data := range badFiles {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, _ := Decode(data)
		for name, x := range file.Tensors {
			if size := x.DType.Size(); size > 0 && len(Values[float64](x))*size != len(x.Data) {
				t.Errorf("%s is %v in %d bytes", name, x, len(x.Data))
			}
		}
	})
}
