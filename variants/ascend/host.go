package ascend

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/deltarule"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/tensor"
	"github.com/opdiff/opdiff/variants/aicore"
)

// Target returns the build on a device of its own. An AI core exception is a
// crash, and a report of the sanitizer a fault.
func (b Build) Target(config aicore.Config) op.Target {
	caps := op.Capabilities{Op: deltarule.Name, Name: b.Name, DTypes: []tensor.DType{tensor.F16}, Features: []string{deltarule.NoG}}
	if b.design == baseline {
		caps.Precision = oracle.F32
	}
	if !b.historical {
		caps.Features = append(caps.Features, deltarule.EmptySeq)
	}
	// The device outlives a crash, so that launch numbers, and with them the races, do not start over.
	device, busy := sync.OnceValue(func() *aicore.Device { return aicore.NewDevice(config) }), new(sync.Mutex)
	return op.InProcess(caps, op.KernelFunc(func(ctx context.Context, call op.Call) (op.Reply, error) {
		busy.Lock()
		defer busy.Unlock()
		launch, err := b.Launch(ctx, device(), call)
		if launch != nil && len(launch.Profile.Reports) > 0 {
			return op.Reply{}, faultOf(launch.Profile.Reports)
		}
		if exception, ok := errors.AsType[*aicore.Exception](err); ok {
			return op.Reply{}, &op.Failure{Kind: op.Crash, Message: exception.Error()}
		}
		if err != nil {
			return op.Reply{}, err
		}
		return launch.Reply, nil
	}))
}

func faultOf(reports []aicore.Report) *op.Failure {
	var others strings.Builder
	for _, report := range reports[1:] {
		fmt.Fprintln(&others, report)
	}
	return &op.Failure{Kind: op.Fault, Message: reports[0].String(), Log: others.String()}
}

// A Launch is one call on the device.
type Launch struct {
	Tiling  Tiling
	Profile *aicore.Profile
	Reply   op.Reply
}

// arguments is the kernel's tensors in GM.
type arguments struct {
	query, key, value, beta, g, initialState, lengths aicore.Tensor
	out, finalState, workspace, tiling                aicore.Tensor
}

// Launch tiles a call and runs it. If the kernel started, it returns the Launch even with an error.
func (b Build) Launch(ctx context.Context, device *aicore.Device, call op.Call) (*Launch, error) {
	in, err := deltarule.Parse(call)
	if err != nil {
		return nil, err
	}
	if err := b.accepts(in); err != nil {
		return nil, err
	}
	tiling, err := b.design.tile(in)
	if err != nil {
		return nil, err
	}

	device.Reset()
	upload := func(name string) aicore.Tensor { return device.Upload(name, call.Tensors[name]) }
	gm := arguments{
		query: upload("query"), key: upload("key"), value: upload("value"), beta: upload("beta"),
		initialState: upload("initial_state"), lengths: upload("actual_seq_lengths"),
	}
	if in.G != nil {
		gm.g = upload("g")
	}
	gm.tiling = device.Upload("tiling", tiling.record.tensor())
	gm.out = device.Alloc("out", tensor.F16, len(in.Value))
	gm.finalState = device.Alloc("final_state", tensor.F16, len(in.InitialState))
	gm.workspace = device.Alloc("workspace", tensor.F32, tiling.WorkspaceBytes/4)

	launch := &Launch{Tiling: tiling}
	launch.Profile, err = device.Launch(ctx, tiling.BlockDim, func(c *aicore.Core) { newKernel(c, b, tiling.Key, gm).run() })
	if err == nil {
		launch.Reply.Tensors = map[string]tensor.Tensor{
			"out":         device.Download(gm.out, in.OutShape()...),
			"final_state": device.Download(gm.finalState, in.StateShape()...),
		}
	}
	return launch, err
}

func (b Build) accepts(in *deltarule.Inputs) error {
	var reason string
	switch {
	case in.DType != tensor.F16 || in.StateDType != tensor.F16:
		reason = "activations and states must be f16"
	case in.Beta == nil || in.InitialState == nil || in.GK != nil || in.L2Norm:
		reason = "it needs beta and initial_state, and has neither gk nor l2norm"
	case slices.Contains(in.G, float32(math.Inf(-1))):
		reason = "the scalar exp never returns from an infinite gate"
	case b.historical && slices.Contains(in.SeqLens, 0):
		reason = "it writes no final state for an empty sequence"
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", op.ErrUnsupported, reason)
}
