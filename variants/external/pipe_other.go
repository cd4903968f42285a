//go:build !linux

package external

import "os"

func enlarge(*os.File) {}
