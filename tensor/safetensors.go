package tensor

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

const (
	metadataKey    = "__metadata__"
	maxHeaderBytes = 16 << 20
)

// A File is the content of one safetensors file.
type File struct {
	Tensors  map[string]Tensor
	Metadata map[string]string
}

type headerEntry struct {
	DType   string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets []int  `json:"data_offsets"`
}

// Encode returns f in safetensors format. Equal files give equal bytes.
func (f File) Encode() []byte { return bytes.Join(f.Parts(), nil) }

// Parts returns the bytes of Encode in pieces, which share the tensors' memory.
func (f File) Parts() [][]byte {
	// Widest elements first keeps every tensor aligned.
	names := slices.SortedFunc(maps.Keys(f.Tensors), func(a, b string) int {
		return cmp.Or(f.Tensors[b].DType.Size()-f.Tensors[a].DType.Size(), strings.Compare(a, b))
	})
	entries := map[string]any{}
	if len(f.Metadata) > 0 {
		entries[metadataKey] = f.Metadata
	}
	size := 0
	for _, name := range names {
		t := f.Tensors[name]
		entries[name] = headerEntry{
			DType:   strings.ToUpper(string(t.DType)),
			Shape:   append([]int{}, t.Shape...),
			Offsets: []int{size, size + len(t.Data)},
		}
		size += len(t.Data)
	}
	header, _ := json.Marshal(entries) // strings and integers always marshal
	header = append(header, bytes.Repeat([]byte{' '}, -len(header)&7)...)

	parts := [][]byte{append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)}
	for _, name := range names {
		parts = append(parts, f.Tensors[name].Data)
	}
	return parts
}

// Decode parses a safetensors file. The tensors share memory with data.
// A tensor of a type that opdiff does not know is kept as plain bytes.
func Decode(data []byte) (File, error) {
	entries, body, err := splitHeader(data)
	if err != nil {
		return File{}, err
	}
	f := File{Tensors: map[string]Tensor{}}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if name == metadataKey {
			if json.Unmarshal(entries[name], &f.Metadata) != nil {
				return File{}, errors.New("safetensors metadata must map strings to strings")
			}
			continue
		}
		if f.Tensors[name], err = decodeTensor(entries[name], body); err != nil {
			return File{}, fmt.Errorf("tensor %q: %w", name, err)
		}
	}
	return f, nil
}

func splitHeader(data []byte) (entries map[string]json.RawMessage, body []byte, err error) {
	if len(data) < 8 {
		return nil, nil, fmt.Errorf("not a safetensors file: only %d bytes", len(data))
	}
	size, rest := binary.LittleEndian.Uint64(data), data[8:]
	if size > uint64(len(rest)) {
		return nil, nil, fmt.Errorf("not a safetensors file, or truncated: the header claims %d bytes and %d follow", size, len(rest))
	}
	if size > maxHeaderBytes {
		return nil, nil, fmt.Errorf("safetensors header of %d bytes is over the limit of %d", size, maxHeaderBytes)
	}
	err = json.Unmarshal(rest[:size], &entries)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, nil, fmt.Errorf("safetensors header is not a JSON object: at byte %d, %w", syntax.Offset, err)
	}
	if err != nil || entries == nil {
		return nil, nil, errors.New("safetensors header is not a JSON object")
	}
	return entries, rest[size:], nil
}

func decodeTensor(raw json.RawMessage, body []byte) (Tensor, error) {
	var entry headerEntry
	if json.Unmarshal(raw, &entry) != nil || entry.DType == "" || entry.Shape == nil || len(entry.Offsets) != 2 {
		return Tensor{}, errors.New("its header entry needs a dtype, a shape and two data_offsets")
	}
	start, end := entry.Offsets[0], entry.Offsets[1]
	if start < 0 || start > end || end > len(body) {
		return Tensor{}, fmt.Errorf("its bytes %d to %d lie outside the %d bytes of data; is the file truncated?", start, end, len(body))
	}
	t := Tensor{DType: DType(strings.ToLower(entry.DType)), Shape: entry.Shape, Data: body[start:end:end]}
	// Counting in float64 cannot wrap around to a size that happens to fit.
	need := float64(t.DType.Size())
	for _, size := range t.Shape {
		if size < 0 {
			return Tensor{}, fmt.Errorf("shape %v has a negative size", t.Shape)
		}
		need = min(need*float64(size), math.MaxInt64)
	}
	if t.DType.Size() > 0 && need != float64(len(t.Data)) {
		return Tensor{}, fmt.Errorf("%v takes %.0f bytes, but its offsets span %d", t, need, len(t.Data))
	}
	return t, nil
}
