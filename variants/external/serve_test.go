package external

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/add"
	"github.com/opdiff/opdiff/tensor"
)

// obedient is a kernel that does what the attribute "do" says.
type obedient struct{ opened, closed *int }

func (o obedient) Open(context.Context) (op.Kernel, op.Capabilities, error) {
	if o.opened != nil {
		*o.opened++
	}
	return o, fullCaps, nil
}

func (o obedient) Close() error {
	if o.closed != nil {
		*o.closed++
	}
	return nil
}

func (obedient) Run(_ context.Context, call op.Call) (op.Reply, error) {
	switch do := call.Attrs["do"]; do {
	case "":
		return op.Reply{Tensors: call.Tensors, Log: call.Attrs["log"]}, nil
	case "refuse":
		return op.Reply{}, fmt.Errorf("%w: too wide", op.ErrUnsupported)
	case "err":
		return op.Reply{}, errors.New("plain")
	case "panic":
		panic("index out of range")
	default:
		return op.Reply{}, &op.Failure{Kind: op.Kind(do), Message: "why", Log: "last words", Fatal: do != "error"}
	}
}

func TestServedHelloRoundTrips(t *testing.T) {
	checkEqual(t, fullCaps, capsOf(t, scripted("serve")))
}

func TestServedOutcomesKeepTheirKind(t *testing.T) {
	k := open(t, "serve")
	run := func(ctx context.Context, pairs string) (op.Reply, error) {
		return k.Run(ctx, op.Call{Tensors: callOf(small).Tensors, Attrs: metadataOf(pairs)})
	}
	reply, _ := run(patiently(t), "log="+magic+"is only text")
	checkEqual(t, op.Reply{Tensors: callOf(small).Tensors, Log: "OPDIFF1 \nis only text", KernelTime: reply.KernelTime}, reply)
	if _, err := run(patiently(t), "do=refuse"); !errors.Is(err, op.ErrUnsupported) || err.Error() != "unsupported: too wide" {
		t.Errorf("got %v", err)
	}
	for do, want := range map[string]op.Failure{
		"err":   {Kind: op.Error, Message: "plain"},
		"error": {Kind: op.Error, Message: "why", Log: "last words"},
		"fault": {Kind: op.Fault, Message: "why", Log: "last words", Fatal: true},
		"crash": {Kind: op.Crash, Message: "exit status 1", Log: "last words\ncrash: why\n", Fatal: true},
	} {
		k = open(t, "serve")
		_, err := run(patiently(t), "do="+do)
		checkFailure(t, err, want)
	}

	k = open(t, "serve")
	_, err := run(lateContext{cancelOnLog(t, k, "last words")}, "do=hang")
	checkFailure(t, err, op.Failure{Kind: op.Hang, Log: "last words", Fatal: true})

	k = open(t, "serve")
	_, err = run(patiently(t), "do=panic")
	checkError(t, err, "crash", "exit status 2")
}

// serve returns the replies to the input, without the hello.
func serve(t *testing.T, target op.Target, input ...[]byte) (replies []tensor.File, err error) {
	t.Helper()
	var out bytes.Buffer
	err = Serve(t.Context(), target, bytes.NewReader(slices.Concat(input...)), &out)
	for _, payload := range splitWhole(out.Bytes()).Frames[1:] {
		reply, err := tensor.Decode([]byte(payload))
		if err != nil {
			t.Fatal(err)
		}
		replies = append(replies, reply)
	}
	return replies, err
}

func TestServeAdd(t *testing.T) {
	target := add.Target(op.Capabilities{}, func(in *add.Inputs) []float32 { return []float32{in.X[0] + in.Y[0]} })
	of := func(x float32) tensor.Tensor { return tensor.Of(tensor.F32, []int{1}, []float32{x}) }
	replies, err := serve(t, target, encodeFrame(tensor.File{Tensors: map[string]tensor.Tensor{"x": of(1), "y": of(2)}}))
	if err != nil || len(replies) != 1 || replies[0].Metadata["kernel_ns"] == "" {
		t.Fatalf("got %v and %v", replies, err)
	}
	checkEqual(t, of(3), replies[0].Tensors["out"])
}

func TestServeSetsStateDType(t *testing.T) {
	var got []tensor.DType
	record := op.KernelFunc(func(_ context.Context, call op.Call) (op.Reply, error) {
		got = append(got, call.StateDType)
		return op.Reply{}, nil
	})
	for _, stateF32 := range []bool{false, true} {
		for _, dtype := range []tensor.DType{tensor.F16, tensor.BF16, tensor.F32} {
			request := tensor.File{Tensors: map[string]tensor.Tensor{"query": tensor.New(dtype, 1), "g": tensor.New(tensor.F32, 1)}}
			serve(t, op.InProcess(op.Capabilities{Op: "any", StateF32: stateF32}, record), encodeFrame(request))
		}
	}
	checkEqual(t, []tensor.DType{"f16", "bf16", "f32", "f32", "f32", "f32"}, got)
}

func TestServeGoesOnUntilAHang(t *testing.T) {
	var opened, closed int
	replies, err := serve(t, obedient{&opened, &closed},
		rawFrame([]byte("rubbish")), []byte("text"), frameOf("do=fault"), frameOf("do="), frameOf("do=hang"), frameOf("do="))
	var statuses []string
	for _, reply := range replies {
		statuses = append(statuses, reply.Metadata["status"])
	}
	checkEqual(t, []any{[]string{"error", "fault", "ok"}, 2, 2, nil}, []any{statuses, opened, closed, err})
}

func TestServeErrors(t *testing.T) {
	_, err := serve(t, obedient{}, frameOf("do=")[:20])
	checkError(t, err, "unexpected EOF", "stops after 4 of")
	_, err = serve(t, obedient{}, []byte(claim(1<<40)))
	checkError(t, err, "over the limit")

	in, out := io.Pipe()
	in.Close()
	checkError(t, Serve(t.Context(), obedient{}, in, out), "writing the hello")
	checkError(t, Serve(t.Context(), obedient{}, in, io.Discard), "reading a request")
	checkError(t, Serve(t.Context(), &Target{}, in, io.Discard), "command is empty")
	checkError(t, Serve(t.Context(), op.InProcess(op.Capabilities{Precision: "f8"}, obedient{}), in, io.Discard), "unknown precision")
}

func TestServeStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	in, requests := io.Pipe()
	defer requests.Close()
	go func() {
		requests.Write([]byte("text"))
		cancel()
	}()
	if err := Serve(ctx, obedient{}, in, io.Discard); err != context.Canceled {
		t.Errorf("got %v", err)
	}
}
