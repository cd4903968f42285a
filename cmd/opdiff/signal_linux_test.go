package main

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestASignalEndsTheKernelsProcessGroup(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		dir := t.TempDir()
		cmd := exec.CommandContext(t.Context(), "opdiff", "check", "--", "kernel", "hang")
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "PIDS=pids")
		cmd.Start()
		var pids []string
		for ; len(pids) < 2; time.Sleep(10 * time.Millisecond) {
			text, _ := os.ReadFile(dir + "/pids")
			pids = strings.Fields(string(text))
		}
		cmd.Process.Signal(signal)
		if cmd.Wait(); cmd.ProcessState.ExitCode() != 130 {
			t.Errorf("%v: %v", signal, cmd.ProcessState)
		}
		for _, pid := range pids {
			// One that is left running holds the test up until its own time limit.
			for stat, err := []byte(nil), error(nil); err == nil && !strings.Contains(string(stat), ") Z "); time.Sleep(10 * time.Millisecond) {
				stat, err = os.ReadFile("/proc/" + pid + "/stat")
			}
		}
	}
}
