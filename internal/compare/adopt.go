// Package compare turns files of tensors into calls and replies of some operator.
package compare

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/opdiff/opdiff/dumps"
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

// Adopt reads a file's tensors as one call and its outputs.
func Adopt(operators []*op.Operator, file tensor.File, options Options) (campaign.Dumped, error) {
	scalars := scalarsOf(file)
	operator, assumed, err := chooseOperator(operators, file, cmp.Or(options.Settings["op"], scalars["op"]), options.Names)
	if err != nil {
		return campaign.Dumped{}, err
	}
	d := &op.Dump{Assumed: assumed}
	unused, err := nameTensors(d, operator, file, options.Names)
	if err != nil {
		return campaign.Dumped{}, err
	}
	read, err := readSettings(d, operator, scalars, options.Settings)
	if err != nil {
		return campaign.Dumped{}, err
	}
	// A wrong guess about either is the likeliest cause of an error, or of a failure.
	var context []string
	if read.taken != nil {
		context = append(context, "the dump itself says "+list(read.taken)+"; a flag outranks that")
	}
	if unused = slices.DeleteFunc(unused, func(name string) bool { return scalars[name] != "" }); len(unused) > 0 {
		context = append(context, "these play no part: "+list(unused)+"; to use one, add --name THEIRS=OURS")
	}
	if read.unused != nil {
		context = append(context, "these values play no part: "+list(read.unused))
	}
	d.Assumed = append(d.Assumed, context...)
	dumped, err := adopt(d, operator)
	if err != nil && context != nil {
		err = fmt.Errorf("%w (%s)", err, strings.Join(context, "; "))
	}
	return dumped, err
}

func adopt(d *op.Dump, operator *op.Operator) (campaign.Dumped, error) {
	unchanged, err := checkTensors(d, operator.Dumps)
	if err := cmp.Or(err, completeSettings(d, operator)); err != nil {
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
	dumped.Arithmetic = oracle.Arithmetic{Precision: oracle.Precision(d.Settings["precision"]).For(c.DType), RoundsPerToken: d.Settings["rounds_state"] == "token"}
	for _, names := range operator.Dumps.Outputs {
		t, ok := d.Tensors[names[0]]
		if !ok {
			d.Assume("there is no %s, so that is not judged", names[0])
			continue
		}
		if narrow, exact := array.Convert(t, c.DType); exact && d.Settings["dtype"] != "" {
			t = narrow
		}
		dumped.Reply.Tensors[names[0]] = t
	}
	dumped.Assumed, dumped.Advice = d.Assumed, append(unchanged, widenedAdvice(dumped)...)
	return dumped, nil
}

// checkTensors looks at the tensors as they were given, so that an index is the user's own. -Inf is left to the operator.
func checkTensors(d *op.Dump, names *op.Dumps) (advice []string, err error) {
	for _, inputs := range names.Inputs {
		input, given := d.Tensors[inputs[0]], d.Given[inputs[0]]
		if input.Len() == 0 || given == "" {
			continue
		}
		if i := array.Find(input, func(x float64) bool { return x != x || math.IsInf(x, 1) }); i >= 0 {
			return nil, dumps.NotFinite(d, inputs[0], i)
		}
		for _, outputs := range names.Outputs {
			const remedy = "if the kernel works in place, save a clone from before the call"
			switch output := d.Tensors[outputs[0]]; {
			case !bytes.Equal(input.Data, output.Data):
			case &input.Data[0] == &output.Data[0]:
				return nil, fmt.Errorf("%s and %s are the same memory; %s", given, d.Given[outputs[0]], remedy)
			default:
				advice = append(advice, fmt.Sprintf("%s equals %s, bit for bit; %s", d.Given[outputs[0]], given, remedy))
			}
		}
	}
	return advice, nil
}

// widenedAdvice notices 16-bit tensors that were dumped as f32, as NumPy has no bf16.
func widenedAdvice(d campaign.Dumped) []string {
	const fewest = 16
	first := d.Call.Tensors[d.Operator.Dumps.Inputs[0][0]]
	for _, dtype := range []tensor.DType{tensor.BF16, tensor.F16} {
		if _, exact := array.Convert(first, dtype); exact && d.Case.DType == tensor.F32 && first.Len() >= fewest {
			return []string{fmt.Sprintf("every value of %s fits %s; if the kernel ran in that type, add --dtype %[2]s", d.Operator.Dumps.Inputs[0][0], dtype)}
		}
	}
	return nil
}

// chooseOperator takes the one that knows most of the tensors, unless one is named.
func chooseOperator(operators []*op.Operator, file tensor.File, name string, renames map[string]string) (best *op.Operator, assumed []string, err error) {
	if name != "" {
		if best, err = campaign.Operator(operators, name); err == nil && best.Dumps == nil {
			err = fmt.Errorf("%s takes no dumps", name)
		} else if err != nil && name == file.Metadata["op"] {
			err = fmt.Errorf("%w; that name is from the dump itself, and --op outranks it", err)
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
	if best == nil && len(file.Tensors) == 1 && slices.Collect(maps.Values(file.Tensors))[0].DType.Size() == 0 {
		return nil, nil, errors.New("it holds one value, which is no tensor of numbers; for a dictionary, use np.savez(FILE, **tensors)")
	}
	if best == nil {
		return nil, nil, errors.New("no operator has its tensors, which are " + list(slices.Sorted(maps.Keys(file.Tensors))) + "; add --op, and --name THEIRS=OURS for each")
	}
	if best != operators[0] {
		assumed = []string{"the operator is " + best.Name + "; otherwise add --op"}
	}
	return best, assumed, nil
}
