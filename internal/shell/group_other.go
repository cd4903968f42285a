//go:build !unix

package shell

import "os/exec"

func endAsGroup(*exec.Cmd) {}
