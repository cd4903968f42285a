package dumpfile

import (
	"fmt"

	"github.com/opdiff/opdiff/internal/bounded"
	"github.com/opdiff/opdiff/tensor"
)

// A dump collects views. None is copied until all are known to fit the limit together.
type dump struct {
	views    map[string]view
	metadata map[string]string

	source                       string // the file being read
	viewSources, metadataSources map[string]string

	limit                   int64 // on each of the next three
	loaded, unpacked, dense int64
}

func newDump(limit int64) *dump {
	return &dump{
		views: map[string]view{}, metadata: map[string]string{},
		viewSources: map[string]string{}, metadataSources: map[string]string{},
		limit: limit,
	}
}

// add takes a view that may leave some of its data unused.
func (d *dump) add(name string, v view) error {
	if err := d.admit(name); err != nil {
		return err
	}
	if other, taken := d.viewSources[name]; taken && other != d.source {
		return fmt.Errorf("%s also has a tensor %q; give the files one by one, or rename one", other, name)
	} else if taken {
		return fmt.Errorf("two tensors are named %q", name)
	}
	if err := v.check(); err != nil {
		return fmt.Errorf("tensor %q: %w", name, err)
	}
	if d.dense += int64(v.len()) * int64(v.widened().Size()); d.dense > d.limit {
		return fmt.Errorf("with tensor %q, %v, %w", name, v, &bounded.TooLarge{Limit: d.limit, What: "the tensors of a dump"})
	}
	d.views[name], d.viewSources[name] = v, d.source
	return nil
}

// addWhole takes a view that must use its data exactly.
func (d *dump) addWhole(name string, v view) error {
	if err := v.checkFills(int64(len(v.data))); err != nil {
		return fmt.Errorf("tensor %q: %w", name, err)
	}
	return d.add(name, v)
}

func (d *dump) addMetadata(key, value string) error {
	if err := d.admit(key); err != nil {
		return err
	}
	// Under "format", safetensors files name the library that wrote them.
	if old, taken := d.metadata[key]; taken && old != value && key != "format" {
		return fmt.Errorf("%s is %.40q here and %.40q in %s", key, value, old, d.metadataSources[key])
	}
	d.metadata[key], d.metadataSources[key] = value, d.source
	return nil
}

func (d *dump) admit(name string) error {
	if len(d.views)+len(d.metadata) >= maxEntries {
		return fmt.Errorf("it is over the limit of %d tensors and other named values", maxEntries)
	}
	return checkName(name)
}

func checkName(name string) error {
	if len(name) > maxNameBytes {
		return fmt.Errorf("the name %.40q... is over the limit of %d bytes", name, maxNameBytes)
	}
	return nil
}

func (d *dump) file() tensor.File {
	file := tensor.File{Tensors: make(map[string]tensor.Tensor, len(d.views)), Metadata: d.metadata}
	for name, v := range d.views {
		file.Tensors[name] = v.tensor()
	}
	return file
}
