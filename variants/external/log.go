package external

import (
	"strings"
	"unicode/utf8"
)

const (
	maxLogBytes     = 4 << 10
	maxMessageBytes = 4 << 10
)

// A tail keeps the end of one stream's log text.
type tail struct {
	text  []byte // at most twice maxLogBytes, so that it seldom has to move
	fresh int    // how much of text came after the last takeFresh
}

func (t *tail) add(text []byte) {
	text = text[max(0, len(text)-maxLogBytes):]
	if len(t.text)+len(text) > 2*maxLogBytes {
		t.text = append(t.text[:0], t.text[len(t.text)-maxLogBytes:]...)
	}
	t.text = append(t.text, text...)
	t.fresh = min(t.fresh+len(text), maxLogBytes)
}

func (t *tail) all() string { return string(t.text[max(0, len(t.text)-maxLogBytes):]) }

func (t *tail) takeFresh() string {
	fresh := string(t.text[len(t.text)-t.fresh:])
	t.fresh = 0
	return fresh
}

// joinLogs fits both streams into maxLogBytes. Each is sure of half, or else
// buffered prints flushed at exit would push out the traceback before them.
func joinLogs(stdout, stderr string) string {
	if stdout != "" && stderr != "" && !strings.HasSuffix(stdout, "\n") {
		stdout += "\n"
	}
	stdout = lastBytes(stdout, max(maxLogBytes/2, maxLogBytes-len(stderr)))
	return stdout + lastBytes(stderr, maxLogBytes-len(stdout))
}

// clip drops the middle of a long text: a traceback names its cause at the end.
func clip(text string, limit int) string {
	const gap = " [...] "
	if len(text) <= limit {
		return text
	}
	half := (limit - len(gap)) / 2
	return firstBytes(text, half) + gap + lastBytes(text, half)
}

// firstBytes returns up to n bytes, without half a character at the cut.
func firstBytes(text string, n int) string {
	for spare := utf8.UTFMax - 1; spare > 0 && n > 0 && !utf8.RuneStart(text[n]); spare-- {
		n--
	}
	return text[:n]
}

// lastBytes returns up to n bytes, without half a character at the cut.
func lastBytes(text string, n int) string {
	if len(text) < n {
		return text
	}
	text = text[len(text)-n:]
	for spare := utf8.UTFMax - 1; spare > 0 && text != "" && !utf8.RuneStart(text[0]); spare-- {
		text = text[1:]
	}
	return text
}
