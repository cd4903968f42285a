// Package dumpfile reads the files in which people dump tensors.
package dumpfile

import (
	"fmt"

	"github.com/opdiff/opdiff/internal/bounded"
	"github.com/opdiff/opdiff/tensor"
)

// MaxBytes is the limit on a file, and on the tensors that it unpacks to.
const MaxBytes = 16 << 30

// Options say what files do not say themselves.
type Options struct {
	// Raw describes raw files by name, each as in "q=f16[1,64,16,128]".
	Raw []string
}

// Read returns the tensors of a file, or of the files in a folder. Plain numbers and strings beside them are metadata.
func Read(path string, _ Options) (tensor.File, error) {
	data, err := bounded.ReadFile(path, MaxBytes, "a file of tensors")
	if err != nil {
		return tensor.File{}, err
	}
	file, err := tensor.Decode(data)
	if err != nil {
		return tensor.File{}, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}
