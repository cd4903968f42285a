package external

import (
	"os"

	"golang.org/x/sys/unix"
)

// enlarge lets a pipe hold a whole tensor, which saves many switches between the processes.
func enlarge(pipe *os.File) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) }) // the usual size works too
	}
}
