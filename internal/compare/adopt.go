// Package compare turns files of tensors into calls and replies of some operator.
package compare

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/opdiff/opdiff/internal/array"
	"github.com/opdiff/opdiff/internal/campaign"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/tensor"
)

// Options are what a user says of every dump. They outrank its metadata.
type Options struct {
	Settings map[string]string // such as op, convention, precision and scale
	Names    map[string]string // from a dump's name to the protocol's
}

// commonSettings are those that every operator takes.
var commonSettings = []string{"op", "convention", "precision", "rounds_state", "dtype"}

// otherKeys are the names that libraries give settings.
var otherKeys = map[string]string{"scale_value": "scale", "softmax_scale": "scale", "use_qk_l2norm_in_kernel": "l2norm", "use_qk_l2norm": "l2norm"}

// Adopt reads a file's tensors as one call and its outputs.
func Adopt(operators []*op.Operator, file tensor.File, options Options) (campaign.Dumped, error) {
	settings := settingsOf(file, options)
	operator, assumed, err := chooseOperator(operators, file, settings["op"], options.Names)
	if err != nil {
		return campaign.Dumped{}, err
	}
	d := &op.Dump{Settings: settings, Assumed: assumed}
	if err := cmp.Or(applySettings(d, operator, options), nameTensors(d, operator, file, options.Names)); err != nil {
		return campaign.Dumped{}, err
	}
	if err := operator.Dumps.Arrange(d); err != nil {
		return campaign.Dumped{}, err
	}
	c, err := operator.Record(d.Call)
	if err != nil {
		return campaign.Dumped{}, fmt.Errorf("in the protocol's layout, %w", err)
	}
	dumped := campaign.Dumped{Operator: operator, Case: c, Call: *cmp.Or(d.Exact, &d.Call), Reply: op.Reply{Tensors: map[string]tensor.Tensor{}}}
	dumped.Arithmetic = oracle.Arithmetic{Precision: oracle.Precision(settings["precision"]).For(c.DType), RoundsPerToken: settings["rounds_state"] == "token"}
	for _, names := range operator.Dumps.Outputs {
		t, ok := d.Tensors[names[0]]
		if !ok {
			d.Assume("there is no %s, so that is not judged", names[0])
			continue
		}
		if narrow, exact := array.Convert(t, c.DType); exact && settings["dtype"] != "" {
			t = narrow
		}
		dumped.Reply.Tensors[names[0]] = t
	}
	dumped.Assumed, dumped.Advice = d.Assumed, widenedAdvice(dumped)
	return dumped, nil
}

// settingsOf takes a lone number, as NumPy saves a scale, for metadata.
func settingsOf(file tensor.File, options Options) map[string]string {
	settings := map[string]string{}
	set := func(key, value string) {
		if key = plainName(key); value != "" {
			settings[cmp.Or(otherKeys[key], key)] = strings.TrimSpace(value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(file.Tensors)) {
		if t := file.Tensors[name]; len(t.Shape) <= 1 && t.Len() == 1 && t.DType.Size() > 0 {
			set(name, strconv.FormatFloat(t.At(0), 'g', -1, 64))
		}
	}
	for _, given := range []map[string]string{file.Metadata, options.Settings} {
		for _, key := range slices.Sorted(maps.Keys(given)) {
			set(key, given[key])
		}
	}
	return settings
}

func applySettings(d *op.Dump, operator *op.Operator, options Options) error {
	known := slices.Concat(commonSettings, operator.Dumps.Settings)
	for _, key := range slices.Sorted(maps.Keys(options.Settings)) {
		if !slices.Contains(known, key) {
			return fmt.Errorf("%s has no setting %s; it has %s", operator.Name, key, strings.Join(known, ", "))
		}
	}
	if name := d.Settings["convention"]; name != "" {
		preset, ok := operator.Dumps.Conventions[strings.ToLower(name)]
		if !ok {
			return fmt.Errorf("%s has no convention %q; it has %s", operator.Name, name, cmp.Or(strings.Join(slices.Sorted(maps.Keys(operator.Dumps.Conventions)), ", "), "none"))
		}
		for key, value := range preset {
			d.Settings[key] = cmp.Or(d.Settings[key], value)
		}
	}
	if rounds := d.Settings["rounds_state"]; rounds != "" && rounds != "chunk" && rounds != "token" {
		return fmt.Errorf("rounds_state is %q, want chunk or token", rounds)
	}
	caps := op.Capabilities{Precision: oracle.Precision(d.Settings["precision"])}
	if dtype := d.Settings["dtype"]; dtype != "" {
		caps.DTypes = []tensor.DType{tensor.DType(dtype)}
	}
	return caps.Validate()
}

// widenedAdvice notices 16-bit tensors that were dumped as f32, as NumPy has no bf16.
func widenedAdvice(d campaign.Dumped) string {
	const fewest = 16
	first := d.Call.Tensors[d.Operator.Dumps.Inputs[0][0]]
	for _, dtype := range []tensor.DType{tensor.BF16, tensor.F16} {
		if _, exact := array.Convert(first, dtype); exact && d.Case.DType == tensor.F32 && first.Len() >= fewest {
			return fmt.Sprintf("every value of %s fits %s; if the kernel ran in that type, add --dtype %[2]s", d.Operator.Dumps.Inputs[0][0], dtype)
		}
	}
	return ""
}

// chooseOperator takes the one that knows most of the tensors, unless one is named.
func chooseOperator(operators []*op.Operator, file tensor.File, name string, renames map[string]string) (best *op.Operator, assumed []string, err error) {
	if name != "" {
		if best, err = campaign.Operator(operators, name); err == nil && best.Dumps == nil {
			err = fmt.Errorf("%s takes no dumps", name)
		}
		return best, nil, err
	}
	most := 0
	for _, operator := range operators {
		if operator.Dumps == nil {
			continue
		}
		known := map[string]bool{}
		for given := range file.Tensors {
			known[protocolName(operator.Dumps, given, renames)] = true
		}
		delete(known, "")
		score := 2 * len(known)
		if !slices.ContainsFunc(operator.Dumps.Inputs[:operator.Dumps.Required], func(names []string) bool { return !known[names[0]] }) {
			score++ // of two that know as many, the one that misses none
		}
		if known[operator.Dumps.Inputs[0][0]] && score > most {
			best, most = operator, score
		}
	}
	if best == nil {
		return nil, nil, errors.New("no operator has its tensors, which are " + list(slices.Sorted(maps.Keys(file.Tensors))) + "; add --op, and --name THEIRS=OURS for each")
	}
	if best != operators[0] {
		assumed = []string{"the operator is " + best.Name + "; otherwise add --op"}
	}
	return best, assumed, nil
}
