//go:build linux || darwin

package external

import (
	"cmp"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// signalGroup signals the leader by itself as well, since it may have left its group.
// An error means that the process is gone or out of reach.
func signalGroup(leader *os.Process, signal syscall.Signal) {
	_ = syscall.Kill(-leader.Pid, signal)
	_ = leader.Signal(signal)
}

func describeExit(state *os.ProcessState) string {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return fmt.Sprintf("died of %s (%v)", cmp.Or(unix.SignalName(status.Signal()), "a signal"), status.Signal())
	}
	return fmt.Sprintf("ended with exit status %d", state.ExitCode())
}
