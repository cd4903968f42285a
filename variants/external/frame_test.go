package external

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/opdiff/opdiff/tensor"
)

type parts struct {
	Text            string
	Frames          []string
	Partial, Absurd bool
}

func splitInPieces(stream []byte, pieceSize func() int) parts {
	var got parts
	var text []byte
	s := splitter{
		onText:  func(more []byte) { text = append(text, more...) },
		onFrame: func(payload []byte) { got.Frames = append(got.Frames, string(payload)) },
	}
	for len(stream) > 0 {
		piece := bytes.Clone(stream[:min(len(stream), pieceSize())])
		s.feed(piece)
		clear(piece) // a reader reuses its buffer
		stream = stream[len(piece):]
	}
	got.Text, got.Partial, got.Absurd = string(text)+string(s.heldText()), s.inFrame(), s.err != nil
	return got
}

// splitWhole is the framing rule, for a stream that is all at hand.
func splitWhole(stream []byte) (want parts) {
	for {
		text, rest, found := bytes.Cut(stream, []byte(magic))
		want.Text += string(text)
		if !found || len(rest) < 8 {
			want.Partial = found
			return want
		}
		length, rest := binary.LittleEndian.Uint64(rest), rest[8:]
		switch {
		case length > maxFrameBytes:
			want.Text, want.Absurd = want.Text+string(rest), true
			return want
		case length > uint64(len(rest)):
			want.Partial = true
			return want
		}
		want.Frames, stream = append(want.Frames, string(rest[:length])), rest[length:]
	}
}

func claim(length uint64) string {
	return string(binary.LittleEndian.AppendUint64([]byte(magic), length))
}

var streams = map[string]parts{
	"":                                     {},
	"just text":                            {Text: "just text"},
	"ends in OPDIF":                        {Text: "ends in OPDIF"},
	"OPDIFF1\r\nOPDIFF2\n":                 {Text: "OPDIFF1\r\nOPDIFF2\n"},
	claim(0):                               {Frames: []string{""}},
	"a" + claim(1) + "bc" + claim(1) + "d": {Text: "ac", Frames: []string{"b", "d"}},
	"OOPDIFF1OPO" + claim(2) + "hi":        {Text: "OOPDIFF1OPO", Frames: []string{"hi"}},
	claim(8) + magic + "tail":              {Text: "tail", Frames: []string{magic}},
	"x" + magic + "\x01":                   {Text: "x", Partial: true},
	claim(maxFrameBytes) + "abc":           {Partial: true},
	claim(maxFrameBytes+1) + claim(0):      {Text: claim(0), Absurd: true},
	claim(1 << 63):                         {Absurd: true},
	magic + "is the magic":                 {Text: "agic", Absurd: true},
}

func TestSplitter(t *testing.T) {
	for stream, want := range streams {
		for size := 1; size <= len(stream)+1; size++ {
			checkEqual(t, want, splitInPieces([]byte(stream), func() int { return size }))
		}
	}
}

func FuzzSplitter(f *testing.F) {
	for stream := range streams {
		f.Add([]byte(stream), uint64(len(stream)))
	}
	f.Add(append([]byte("log"), frameOf("op=add;dtypes=f16,f32")...), uint64(1))
	f.Fuzz(func(t *testing.T, stream []byte, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		got := splitInPieces(stream, func() int { return 1 + random.IntN(1<<random.IntN(8)) })
		checkEqual(t, splitWhole(stream), got)
		for _, payload := range got.Frames {
			if caps, err := parseHello([]byte(payload), "name"); err == nil && caps.Validate() != nil {
				t.Errorf("accepted the invalid hello %+v", caps)
			}
		}
	})
}

func TestSplitterAllocatesOnlyForBytesThatCame(t *testing.T) {
	s := splitter{onText: func([]byte) {}}
	s.feed([]byte(claim(maxFrameBytes)))
	for range 100 {
		s.feed(make([]byte, 1000))
		if cap(s.payload) > 2*len(s.payload) {
			t.Fatalf("holds %d bytes for the %d that came", cap(s.payload), len(s.payload))
		}
	}
}

func TestEncodeFrame(t *testing.T) {
	file := tensor.File{Tensors: callOf(small).Tensors, Metadata: metadataOf("scale=1")}
	checkEqual(t, rawFrame(file.Encode()), encodeFrame(file))
}

func TestInboxKeepsOneFrame(t *testing.T) {
	in := newInbox()
	in.addStdout([]byte(claim(1) + "a" + strings.Repeat(claim(1)+"b", 1000)))
	first, _, _ := in.take()
	_, again, _ := in.take()
	checkEqual(t, []any{"a", false, true}, []any{string(first), again, in.hasUntaken()})
}

func encodeFrame(file tensor.File) []byte { return bytes.Join(frameParts(file), nil) }
