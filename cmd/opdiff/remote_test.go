//go:build unix

package main

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
)

var remote = flag.Bool("remote", false, "run the tests that need GNU parallel and OpenSSH")

// script runs a shell line in dir, and expects its exit status and a part of its output.
func script(t *testing.T, dir, line string, status int, want string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-c", line)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "PARALLEL_HOME="+dir)
	if output, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != status || !strings.Contains(string(output), want) {
		t.Fatalf("%s: %v, want %d and %q in:\n%s", line, cmd.ProcessState, status, want, output)
	}
}

func needsRemote(t *testing.T) (dir string) {
	if !*remote {
		t.Skip("run make test-remote")
	}
	return t.TempDir()
}

func TestRemoteShardsUnderGNUParallel(t *testing.T) {
	dir := needsRemote(t)
	const shards = "parallel opdiff check --cases 200 --shard {}/4 --json shard-{}.json -- kernel %s ::: 1 2 3 4"
	script(t, dir, fmt.Sprintf(shards, ""), 0, "PASS")
	script(t, dir, "opdiff merge shard-*.json", 0, "0 findings in 200 cases")
	script(t, dir, "rm shard-3.json; opdiff merge shard-*.json", 125, "missing shard 3 of 4")
	script(t, dir, fmt.Sprintf(shards, "wrong")+"; opdiff merge shard-*.json", 1, "FAIL: 1 finding in ")
}

func TestRemoteKernelBehindSSH(t *testing.T) {
	dir := needsRemote(t)
	ssh := startSSHD(t, dir)
	kernel, _ := exec.LookPath("kernel")
	script(t, dir, "opdiff check --cases 100 --jobs 2 -- "+ssh+" env OPDIFF_JOB={job} "+kernel, 0, "100 cases judged")
	script(t, dir, "opdiff check --fail-fast -- "+ssh+" "+kernel+" wrong", 1, "fails when n >= 50")
	script(t, dir, "opdiff check --fail-fast --out crashes --explain-time 1ms -- "+ssh+" "+kernel+" crash", 1, "case     n=50,")
	script(t, dir, "opdiff check -- "+ssh+" no-such-kernel", 125, "not found")
}

// startSSHD serves one key on a free port of loopback, and returns the command that logs in with it.
func startSSHD(t *testing.T, dir string) (ssh string) {
	script(t, dir, "ssh-keygen -qt ed25519 -N '' -f host && ssh-keygen -qt ed25519 -N '' -f user", 0, "")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	port := listener.Addr().(*net.TCPAddr).Port
	listener.Close()
	program, _ := exec.LookPath("sshd")
	sshd := exec.CommandContext(t.Context(), program, "-De", "-f", os.DevNull, "-h", dir+"/host", "-o", fmt.Sprint("ListenAddress=127.0.0.1:", port),
		"-o", "AuthorizedKeysFile="+dir+"/user.pub", "-o", "AuthenticationMethods=publickey", "-o", "StrictModes=no", "-o", "PidFile=none")
	log, _ := sshd.StderrPipe()
	if err := sshd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { sshd.Wait() })
	if line, _ := bufio.NewReader(log).ReadString('\n'); !strings.Contains(line, "listening") {
		t.Fatal("sshd: ", line)
	}
	go io.Copy(io.Discard, log)
	script(t, dir, fmt.Sprintf("echo \"[127.0.0.1]:%d $(cat host.pub)\" >known", port), 0, "")
	return fmt.Sprintf("ssh -T -F none -i user -o IdentitiesOnly=yes -o IdentityAgent=none -o BatchMode=yes -o UserKnownHostsFile=known -p %d 127.0.0.1", port)
}
