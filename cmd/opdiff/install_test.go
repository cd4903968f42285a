package main

import (
	"debug/elf"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

var install = flag.Bool("install", false, "test what make dist built, and installing the committed tree through git")

// sh runs a line in a folder, and returns its exit status and all that it printed.
func sh(t *testing.T, dir, line string) (int, string) {
	command := exec.CommandContext(t.Context(), "sh", "-c", line)
	command.Dir = dir
	output, _ := command.CombinedOutput()
	return command.ProcessState.ExitCode(), string(output)
}

func expectLine(t *testing.T, dir, line string, status int, text string) string {
	t.Helper()
	got, output := sh(t, dir, line)
	if got != status || !strings.Contains(output, text) {
		t.Fatalf("%s: exit status %d, want %d and %q:\n%s", line, got, status, text, output)
	}
	return strings.TrimSpace(output)
}

func expectMainJob(t *testing.T, binary string) {
	dir := t.TempDir()
	expectLine(t, dir, binary+" version", 0, "opdiff version v")
	expectLine(t, dir, binary+" check --fail-fast stale-padding", 1, "dk >= 81 and dk <= 95")
	expectLine(t, dir, binary+" replay opdiff-out --variant chunked-f32", 0, "PASS")
	expectLine(t, dir, binary+" repro beta-cast", 0, "88d8b965")
	expectLine(t, dir, binary+" completion bash | bash -n && "+binary+" __complete check stale-p", 0, "stale-padding")
}

func TestInstall(t *testing.T) {
	if !*install {
		t.Skip("run make test-install")
	}
	root, _ := filepath.Abs("../..")
	t.Run("dist", func(t *testing.T) {
		dir := t.TempDir()
		for _, arch := range []string{"amd64", "arm64"} {
			binary, err := elf.Open(filepath.Join(root, "dist", "opdiff-linux-"+arch))
			if err != nil || binary.Section(".interp") != nil {
				t.Fatalf("the binary for %s is not static: %v", arch, err)
			}
			binary.Close()
		}
		expectLine(t, dir, "cp '"+root+"/dist/opdiff-"+runtime.GOOS+"-"+runtime.GOARCH+"' opdiff", 0, "")
		expectMainJob(t, filepath.Join(dir, "opdiff"))
	})

	// The module comes from a local clone, into a cache of its own, and the others from the usual cache.
	home, usual := t.TempDir(), expectLine(t, root, "go mod download && go env GOMODCACHE", 0, "")
	commit := expectLine(t, root, "git clone -q --bare . '"+home+"/opdiff.git' && git rev-parse HEAD", 0, "")
	for name, value := range map[string]string{
		"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "url.file://" + home + "/opdiff.git.insteadOf", "GIT_CONFIG_VALUE_0": "https://github.com/opdiff/opdiff",
		"GIT_ALLOW_PROTOCOL": "file", "GOPRIVATE": "github.com/opdiff", "GOMODCACHE": home + "/modules", "GOBIN": home + "/bin", "GOFLAGS": "-modcacherw",
		"GOPROXY": "file://" + usual + "/cache/download," + expectLine(t, root, "go env GOPROXY", 0, ""),
	} {
		t.Setenv(name, value)
	}
	t.Run("go install", func(t *testing.T) {
		expectLine(t, home, "go install github.com/opdiff/opdiff/cmd/opdiff@"+commit, 0, "")
		expectMainJob(t, home+"/bin/opdiff")
	})
	t.Run("import", func(t *testing.T) {
		dir := t.TempDir()
		if err := os.CopyFS(dir, os.DirFS(filepath.Join(root, "testdata/user"))); err != nil {
			t.Fatal(err)
		}
		expectLine(t, dir, "go mod init example.com/user && go get github.com/opdiff/opdiff@"+commit+" && go mod tidy && go test -short", 1, "len=1 hqk=1 hv=1 dk=97 dv=1")
	})
}
