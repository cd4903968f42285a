//go:build unix

package main

import (
	"bufio"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
)

func TestATerminalShowsProgressAndCtrlCKeepsFindings(t *testing.T) {
	out := t.TempDir()
	command := exec.CommandContext(t.Context(), "opdiff", "check", "stale-padding", "--time", "2m", "--out", out)
	command.Env = append(command.Environ(), "TERM=xterm")
	terminal, err := pty.Start(command)
	if err != nil {
		t.Skip("no terminal: ", err)
	}
	defer terminal.Close()

	screen := bufio.NewReader(terminal)
	for line := ""; !strings.Contains(line, "1 found  searching"); {
		if line, err = screen.ReadString('\r'); err != nil {
			t.Fatal("no progress was shown: ", err)
		}
	}
	terminal.WriteString("\x03")
	rest, _ := io.ReadAll(screen) // Linux ends a terminal with an error
	command.Wait()
	saved, _ := filepath.Glob(filepath.Join(out, "wrong-*"))
	if command.ProcessState.ExitCode() != 130 || len(saved) != 1 || !strings.Contains(string(rest), "dk=81") {
		t.Errorf("%v, saved %v, after:\n%s", command.ProcessState, saved, rest)
	}
}
