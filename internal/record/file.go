package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
)

const maxBytes = 256 << 20

// Encode writes any document as opdiff's JSON.
func Encode(doc any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false) // rules are full of < and >
	err := encoder.Encode(doc)
	return text.Bytes(), err
}

// Load reads a result that --json wrote.
func Load(path string) (*Result, error) {
	result, err := load(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return result, nil
}

func load(path string) (*Result, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxBytes {
		return nil, fmt.Errorf("it is over the limit of %d MiB for a result", maxBytes>>20)
	}
	return Decode(text)
}

// Decode reads a result's JSON.
func Decode(text []byte) (*Result, error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	var version struct{ Schema int }
	if json.Unmarshal(text, &version) == nil && version.Schema > Schema {
		return nil, fmt.Errorf("its schema %d is newer than this opdiff, which reads up to %d; upgrade opdiff", version.Schema, Schema)
	}
	var result Result
	if err := json.Unmarshal(text, &result); err != nil {
		return nil, fmt.Errorf("it is not a whole result from --json: %w", err)
	}
	if result.Schema < 1 || !slices.Contains([]string{Check, Replay, Merged, Bisect, Matrix}, result.Command) ||
		!slices.Contains([]string{Pass, Fail, Untestable}, result.Verdict) {
		return nil, errors.New("it is not a result from the --json of check, replay, merge, bisect or matrix")
	}
	return &result, nil
}
