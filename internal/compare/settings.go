package compare

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/opdiff/opdiff/internal/dumpfile"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/tensor"
)

// commonSettings are those that every operator takes.
var commonSettings = []string{"op", "convention", "precision", "rounds_state", "dtype"}

// otherKeys are the names that libraries give settings.
var otherKeys = map[string]string{"scale_value": "scale", "softmax_scale": "scale", "use_qk_l2norm_in_kernel": "l2norm", "use_qk_l2norm": "l2norm"}

// scalarsOf returns a file's metadata, and each lone number, as NumPy saves a scale.
func scalarsOf(file tensor.File) map[string]string {
	scalars := map[string]string{}
	for name, t := range file.Tensors {
		if len(t.Shape) <= 1 && t.Len() == 1 && t.DType.Size() > 0 {
			scalars[name] = strconv.FormatFloat(t.At(0), 'g', -1, 64)
		}
	}
	maps.Copy(scalars, file.Metadata)
	delete(scalars, "format") // safetensors names the library that wrote it
	return scalars
}

// plainValue writes Python's bools as the protocol does.
func plainValue(text string) string {
	text = strings.TrimSpace(text)
	return cmp.Or(map[string]string{"true": "1", "false": "0"}[strings.ToLower(text)], text)
}

// A reading says what became of a dump's scalars, each as KEY=VALUE.
type reading struct{ taken, unused []string }

// readSettings takes the flags, and then the scalars that lie at the top or beside a tensor of the call.
// Any other, such as a trainer's precision, speaks of something else.
func readSettings(d *op.Dump, operator *op.Operator, scalars, flags map[string]string) (read reading, err error) {
	known := slices.Concat(commonSettings, operator.Dumps.Settings)
	d.Settings = map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(flags)) {
		if !slices.Contains(known, key) {
			return read, fmt.Errorf("%s has no setting %s; it has %s", operator.Name, key, strings.Join(known, ", "))
		}
		d.Settings[key] = plainValue(flags[key])
	}
	tensors, sources := slices.Collect(maps.Values(d.Given)), map[string]string{}
	for _, given := range slices.Sorted(maps.Keys(scalars)) {
		key, value := cmp.Or(otherKeys[plainName(given)], plainName(given)), plainValue(scalars[given])
		near := parent(given) == "" || slices.ContainsFunc(tensors, func(name string) bool { return parent(name) == parent(given) })
		pair := fmt.Sprintf("%s=%.40s", given, scalars[given])
		switch {
		case value == "" || slices.Contains(tensors, given):
		case !near || !slices.Contains(known, key):
			read.unused = append(read.unused, pair)
		case flags[key] != "":
		case sources[key] != "" && d.Settings[key] != value:
			return read, fmt.Errorf("it says both %s and %s; add --set %s=VALUE", sources[key], pair, key)
		default:
			d.Settings[key], sources[key], read.taken = value, pair, append(read.taken, pair)
		}
	}
	return read, nil
}

// completeSettings fills in those of the convention, and checks the common ones.
func completeSettings(d *op.Dump, operator *op.Operator) error {
	if name := d.Settings["convention"]; name != "" {
		preset, ok := operator.Dumps.Conventions[strings.ToLower(name)]
		if !ok {
			return fmt.Errorf("%s has no convention %q; it has %s", operator.Name, name, list(slices.Sorted(maps.Keys(operator.Dumps.Conventions))))
		}
		for key, value := range preset {
			d.Settings[key] = cmp.Or(d.Settings[key], value)
		}
	}
	if rounds := d.Settings["rounds_state"]; rounds != "" && rounds != "chunk" && rounds != "token" {
		return fmt.Errorf("rounds_state is %q, want chunk or token", rounds)
	}
	for _, key := range []string{"dtype", "precision"} {
		d.Settings[key] = cmp.Or(string(dumpfile.Spelled(d.Settings[key])), d.Settings[key])
	}
	caps := op.Capabilities{Precision: oracle.Precision(d.Settings["precision"])}
	if dtype := d.Settings["dtype"]; dtype != "" {
		caps.DTypes = []tensor.DType{tensor.DType(dtype)}
	}
	return caps.Validate()
}
