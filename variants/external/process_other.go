//go:build !linux && !darwin

package external

import (
	"os"
	"syscall"
)

func processAttributes() *syscall.SysProcAttr { return nil }

func awaitExitUnreaped(int) bool { return false }

func killTree(root *os.Process) { _ = root.Kill() }

func describeExit(state *os.ProcessState) string { return "ended with " + state.String() }
