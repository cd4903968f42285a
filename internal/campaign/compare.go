package campaign

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/opdiff/opdiff/corpus"
	"github.com/opdiff/opdiff/internal/array"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/shapes"
	"github.com/opdiff/opdiff/tensor"
)

// A Dumped is a call whose reply was recorded.
type Dumped struct {
	Name       string
	Operator   *op.Operator
	Case       shapes.Case
	Call       op.Call  // as it was made, which may be finer than Case can say
	Reply      op.Reply // it may lack outputs, and have any float types
	Arithmetic oracle.Arithmetic

	Assumed []string
	Advice  []string // what else could explain a failure

	// Unusable says why it is no call. The other dumps are judged all the same.
	Unusable error
}

// Compare judges dumps of one operator, and saves each that fails as a case. With saveAll it saves the others too.
// An error is a mistake in the only dump, or in all.
func Compare(config Config, dumps []Dumped, saveAll bool) (*Result, error) {
	first := slices.IndexFunc(dumps, func(d Dumped) bool { return d.Unusable == nil })
	if first < 0 {
		return nil, fmt.Errorf("%s: %w", dumps[0].Name, dumps[0].Unusable)
	}
	config.Limits.Always = true
	started, r := time.Now(), newRun(config)
	r.result.Compare, r.result.Operator = true, dumps[first].Operator
	r.result.Kernel = op.Capabilities{Op: r.result.Operator.Name, Name: dumps[0].Name}
	several := len(dumps) > 1
	if several {
		r.result.Kernel.Name = fmt.Sprint(len(dumps), " dumps")
	}
	for _, d := range dumps {
		err := d.Unusable
		if err == nil && d.Operator != r.result.Operator {
			err = fmt.Errorf("it is of %s, and %s of %s; compare one operator at a time", d.Operator.Name, dumps[first].Name, r.result.Operator.Name)
		}
		if err == nil {
			err = r.compare(d, several, saveAll)
		}
		if err != nil && !several {
			return nil, fmt.Errorf("%s: %w", d.Name, err)
		}
		if err != nil {
			r.result.count(outcome{status: Refused, reason: err.Error()})
			r.result.Saved = append(r.result.Saved, SavedOutcome{d.Name, Refused, err.Error()})
		}
	}
	if left := r.result.Unjudged + r.result.Refused; left > 0 && len(r.result.Findings) == 0 {
		r.result.Stopped = fmt.Sprintf("%d of %d could not be judged", left, len(dumps))
		if !several {
			r.result.Stopped, r.result.Saved[0].Reason = "it neither fails nor earns a pass, as "+r.result.FirstUnjudged, ""
		}
	}
	r.result.Elapsed = time.Since(started)
	return r.result, nil
}

func (r *run) compare(d Dumped, several, saveAll bool) error {
	r.operator, r.caps = asDumped(d), op.Capabilities{Precision: d.Arithmetic.Precision, RoundsPerToken: d.Arithmetic.RoundsPerToken}
	t, err := r.prepareCall(d.Case, d.Call)
	if err != nil {
		return err
	}
	for _, output := range t.want.Outputs {
		// A dump of another shape was more likely misread than miscomputed.
		if got := d.Reply.Tensors[output.Name]; !slices.Equal(got.Shape, output.Shape) || !op.IsActivation(got.DType) && got.DType != tensor.F64 {
			return fmt.Errorf("in the protocol's layout, %s is %v, want floats of %v", output.Name, got, output.Shape)
		}
	}
	for _, assumed := range d.Assumed {
		if several {
			assumed = d.Name + ": " + assumed
		}
		r.result.Assumed = append(r.result.Assumed, assumed)
	}
	o := r.weigh(t, d.Reply)
	if o.status == Passed && r.Peer == nil {
		if doubt := o.exhibit().Doubt(r.Limits); doubt != "" {
			o.status, o.reason = Unjudged, doubt+", which only the worst rounding would explain; "+doubtAdvice(d.Arithmetic)
		}
	}
	r.result.count(o)
	r.result.Saved = append(r.result.Saved, SavedOutcome{d.Name, o.status, o.reason})
	if o.status != Failed {
		if saveAll {
			path, err := corpus.Save(r.Dir, corpus.Case{Op: r.operator.Name, Calls: []shapes.Case{d.Case}})
			r.result.Written = append(r.result.Written, path)
			return err
		}
		return nil
	}
	f := r.newFinding([]shapes.Case{d.Case}, o)
	f.Diagnosis, f.Notes = r.diagnose(o), r.roundingNotes(o)
	if several {
		f.Notes = append(f.Notes, "it is "+d.Name)
	}
	f.Notes = append(append(f.Notes, d.Advice...), "with shrink in place of replay, the line below cuts the dump down against a live kernel")
	r.result.Findings = append(r.result.Findings, f)
	r.save(f, nil)
	return nil
}

func doubtAdvice(arithmetic oracle.Arithmetic) string {
	if arithmetic.Precision == oracle.F32 {
		return "check the live kernel"
	}
	return "check the live kernel, or add --precision f32 if it computes in that"
}

// asDumped returns the operator that has only the dump's outputs, in the dump's types.
func asDumped(d Dumped) *op.Operator {
	operator, whole := *d.Operator, map[string]tensor.Tensor{}
	operator.Oracle = func(call op.Call, arithmetic oracle.Arithmetic) (*oracle.Result, error) {
		want, err := d.Operator.Oracle(call, arithmetic)
		if err != nil {
			return nil, err
		}
		var dumped []oracle.Output
		for _, output := range want.Outputs {
			got, ok := d.Reply.Tensors[output.Name]
			if !ok {
				whole[output.Name] = tensor.New(output.DType, output.Shape...)
				continue
			}
			if output.DType = got.DType; slices.ContainsFunc(output.Values, func(x float64) bool { return got.DType == tensor.F16 && math.Abs(x) > 6e4 }) {
				want.Unjudgeable = "values come too close to overflow"
			}
			dumped = append(dumped, output)
		}
		want.Outputs = dumped
		return want, nil
	}
	operator.Mistakes = slices.Clone(operator.Mistakes)
	for i, mistake := range operator.Mistakes {
		operator.Mistakes[i].Undo = func(call op.Call, reply op.Reply) (op.Call, op.Reply, bool) {
			filled := maps.Clone(whole)
			maps.Copy(filled, reply.Tensors)
			call, reply, ok := mistake.Undo(call, op.Reply{Tensors: filled})
			for name, t := range d.Reply.Tensors {
				reply.Tensors[name], _ = array.Convert(reply.Tensors[name], t.DType)
			}
			return call, reply, ok
		}
	}
	return &operator
}
