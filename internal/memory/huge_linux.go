package memory

import "syscall"

// preferHugePages saves page faults and address translations, which are slow in a virtual machine.
func preferHugePages(data []byte) {
	_ = syscall.Madvise(data, syscall.MADV_HUGEPAGE) // only advice
}
