//go:build unix

package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/opdiff/opdiff/corpus"
	"github.com/opdiff/opdiff/internal/record"
)

var bisections = flag.Int("bisections", 2, "how many generated repositories to bisect")

// A repo has one commit for each string of faults, which the build copies for the kernel unless it is "broken".
type repo struct {
	*testing.T
	dir, scratch string
	commits      []string
}

const buildCommand = `echo $OPDIFF_COMMIT >>"$SCRATCH/builds"; ! grep broken faults && cp faults built`

func newRepo(t *testing.T, faults ...string) *repo {
	r := &repo{T: t, dir: t.TempDir(), scratch: t.TempDir()}
	var stream strings.Builder
	for i, text := range faults {
		fmt.Fprintf(&stream, "commit refs/heads/main\ncommitter A <a@example.com> %d +0000\ndata <<.\nchange %d\n.\nM 644 inline faults\ndata <<.\n%s\n.\n", i+1, i, text)
	}
	r.git("init", "-q", "-b", "main")
	load := r.command("git", "fast-import", "--quiet")
	load.Stdin = strings.NewReader(stream.String())
	if output, err := load.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	r.git("reset", "-q", "--hard")
	r.commits = strings.Fields(r.git("rev-list", "--reverse", "main"))
	return r
}

func (r *repo) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.Context(), name, args...)
	cmd.Dir = r.dir
	cmd.Env = append(cmd.Environ(), "SCRATCH="+r.scratch, "GIT_CONFIG_GLOBAL="+os.DevNull,
		"GIT_AUTHOR_NAME=A", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=A", "GIT_COMMITTER_EMAIL=a@example.com")
	return cmd
}

func (r *repo) git(args ...string) string {
	r.Helper()
	output, err := r.command("git", args...).CombinedOutput()
	if err != nil {
		r.Fatalf("git %v: %v: %s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

func (r *repo) bisection(build string, flags ...string) *exec.Cmd {
	return r.command("opdiff", slices.Concat([]string{
		"bisect", "--git", r.commits[0] + "..main", "--build", build, "--json", "-",
		"--cache", r.scratch + "/cache", "--out", r.scratch + "/out",
	}, flags, []string{"--", "kernel"})...)
}

func (r *repo) result(cmd *exec.Cmd) *record.Result {
	r.Helper()
	var text strings.Builder
	cmd.Stderr = &text
	output, _ := cmd.Output()
	result, err := record.Decode(output)
	if err != nil {
		r.Fatal(err, text.String())
	}
	return result
}

func (r *repo) builds() []string {
	text, _ := os.ReadFile(r.scratch + "/builds")
	return strings.Fields(string(text))
}

// snapshot holds every file of the checkout and of .git, with its time.
func (r *repo) snapshot() map[string]string {
	files := map[string]string{}
	filepath.WalkDir(r.dir, func(path string, entry fs.DirEntry, _ error) error {
		info, _ := entry.Info()
		content, _ := os.ReadFile(path)
		files[path] = fmt.Sprintf("%v %x", info.ModTime(), sha256.Sum256(content))
		return nil
	})
	return files
}

func (r *repo) expectNoHarm(before map[string]string) {
	r.Helper()
	if _, err := corpus.Load(r.scratch + "/out"); err != nil && !errors.Is(err, fs.ErrNotExist) || !cmp.Equal(before, r.snapshot()) {
		r.Fatal(err, cmp.Diff(before, r.snapshot()))
	}
}

func history(letters string) (faults []string) {
	for _, letter := range letters {
		faults = append(faults, map[rune]string{'w': "wrong", 'f': "flaky", 'a': "always", 'x': "broken", 'd': "dead", 's': "small", 'S': "wrong small"}[letter])
	}
	return faults
}

func TestAFlakyFaultInSixtyFourCommits(t *testing.T) {
	t.Parallel()
	right, builds, lowest := 0, []int{}, 1.0
	for seed := range uint64(*bisections) {
		random := rand.New(rand.NewPCG(seed, 0))
		culprit := 1 + random.IntN(63)
		faults := history(strings.Repeat(".", culprit) + strings.Repeat("f", 64-culprit))
		for range 8 {
			if i := 1 + random.IntN(62); i < culprit-1 || i > culprit+1 {
				faults[i] = "broken"
			}
		}
		r := newRepo(t, faults...)
		before, cmd := r.snapshot(), r.bisection(buildCommand, "--seed", fmt.Sprint(seed))
		cmd.Env = append(cmd.Env, fmt.Sprint("SEED=", seed))
		result := r.result(cmd)
		if result.FirstBad == r.commits[culprit] {
			right++
		} else {
			t.Logf("seed %d: want %d, got %+v", seed, culprit, result)
		}
		builds, lowest = append(builds, len(r.builds())), min(lowest, result.Confidence)
		if diff := cmp.Diff(before, r.snapshot()); diff != "" {
			t.Error(diff)
		}
	}
	total := 0
	for _, n := range builds {
		total += n
	}
	mean := float64(total) / float64(len(builds))
	t.Logf("right in %d of %d, with a mean of %.1f builds and at most %d; the lowest confidence was %.4f", right, len(builds), mean, slices.Max(builds), lowest)
	if 100*right < 99*len(builds) || mean > 10 {
		t.Fail()
	}
}

func TestOtherBugsAndBrokenCommitsDoNotMislead(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		letters string
		findFix bool
		want    []int
	}{
		{".sss.aa..wSSw", false, []int{9}},
		{"...xdww", false, []int{3, 4, 5}},
		{"wwwx.w", true, nil},
		{"wwxw...", true, []int{4}},
	} {
		r := newRepo(t, history(c.letters)...)
		result := r.result(r.bisection(buildCommand, fmt.Sprint("--find-fix=", c.findFix), "--cases=20"))
		var got []int
		for _, id := range append(result.Candidates, strings.Fields(result.FirstBad+result.FirstGood)...) {
			got = append(got, slices.Index(r.commits, id))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v: %+v", c.letters, got, c.want, result)
		}
	}
}

func TestACulpritOnAMergedBranch(t *testing.T) {
	t.Parallel()
	r := newRepo(t, history("......")...)
	r.git("checkout", "-q", "-b", "side", r.commits[1])
	var side []string
	for i := range 5 {
		if i == 2 {
			os.WriteFile(r.dir+"/faults", []byte("wrong"), 0o666)
		}
		r.git("commit", "-qa", "--allow-empty", "-m", fmt.Sprint("side ", i))
		side = append(side, r.git("rev-parse", "HEAD"))
	}
	r.git("checkout", "-q", "main")
	r.git("merge", "-q", "--no-ff", "-m", "merge", "side")
	// The good end is later than the fork, and a hook's variables must not reach the clones.
	r.commits[0] = r.commits[3]
	before, cmd := r.snapshot(), r.bisection(buildCommand+"; git tag built")
	cmd.Env = append(cmd.Env, "GIT_DIR="+r.dir+"/.git", "GIT_INDEX_FILE="+r.dir+"/.git/index")
	if result := r.result(cmd); result.FirstBad != side[2] || !cmp.Equal(before, r.snapshot()) {
		t.Errorf("want %s, got %+v", side[2], result)
	}
}

func TestTheDefaultOutputLeavesTheCheckoutClean(t *testing.T) {
	t.Parallel()
	r := newRepo(t, history(".w")...)
	result := r.result(r.command("opdiff", "bisect", "--git", "HEAD~..", "--build", buildCommand, "--cache", r.scratch, "--json", "-", "--", "kernel"))
	if status := r.git("status", "--porcelain"); status != "" || !strings.HasPrefix(result.Findings[0].File, "opdiff-out/") {
		t.Errorf("%q after %+v", status, result)
	}
}

func TestKilledAtAnyBuildItResumes(t *testing.T) {
	t.Parallel()
	r := newRepo(t, history("....x..x...wwwww")...)
	before := r.snapshot()
	// The first try at each commit signals opdiff, and would then run on.
	signalOnce := `mkdir "$SCRATCH/$OPDIFF_COMMIT" && { kill -$SIGNAL $PPID; [ $SIGNAL = KILL ] && exit; sleep 600; }; `
	for run := 0; ; run++ {
		signal := []string{"KILL", "INT", "TERM"}[run%3]
		cmd := r.bisection(signalOnce + buildCommand)
		cmd.Env = append(cmd.Env, "SIGNAL="+signal)
		output, err := cmd.Output()
		r.expectNoHarm(before)
		if err == nil {
			result, _ := record.Decode(output)
			if builds := r.builds(); result.FirstBad != r.commits[11] || len(builds) != run || len(slices.Compact(slices.Sorted(slices.Values(builds)))) != run {
				t.Errorf("%d runs built %v: %+v", run, builds, result)
			}
			return
		}
		if run > 16 || signal != "KILL" && cmd.ProcessState.ExitCode() != 130 {
			t.Fatalf("run %d, SIG%s: %v", run, signal, err)
		}
	}
}

func TestKilledAtAnyMomentItLeavesWholeCases(t *testing.T) {
	t.Parallel()
	r := newRepo(t, history("..ffff")...)
	before, random := r.snapshot(), rand.New(rand.NewPCG(1, 2))
	for range 4 * *bisections {
		os.RemoveAll(r.scratch + "/out")
		cmd := r.bisection(buildCommand)
		cmd.Start()
		time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
		cmd.Process.Signal(syscall.SIGKILL)
		cmd.Wait()
		r.expectNoHarm(before)
	}
	if result := r.result(r.bisection(buildCommand)); result.FirstBad != r.commits[2] {
		t.Errorf("got %+v", result)
	}
}

func TestAFullDiskIsNoBrokenCommit(t *testing.T) {
	t.Parallel()
	cmd := newRepo(t, history(".w")...).bisection("echo cc: No space left on device; false")
	if output, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(output), "the disk filled up") {
		t.Errorf("%v: %s", cmd.ProcessState, output)
	}
}

func TestCheckAndReplayWorkUnderGitBisectRun(t *testing.T) {
	t.Parallel()
	r := newRepo(t, history("...d.ffffdff")...)
	for _, words := range [][]string{{"check", "--fail-fast", "--cases=60", "--explain-time=1ms", "--out"}, {"replay"}} {
		r.git("bisect", "start", "main", r.commits[0])
		r.git(slices.Concat([]string{"bisect", "run", "opdiff"}, words, []string{r.scratch, "--", "sh", "-c", "exec kernel $(cat faults)"})...)
		if got := r.git("rev-parse", "refs/bisect/bad"); got != r.commits[5] {
			t.Errorf("%s named commit %d", words[0], slices.Index(r.commits, got))
		}
		r.git("bisect", "reset")
	}
}

func TestABranchFromBeforeTheOlderEndDoesNotMislead(t *testing.T) {
	t.Parallel()
	for letters, findFix := range map[string]bool{"..www..": true, "ww...ww": false} {
		r := newRepo(t, history(letters)...)
		r.git("checkout", "-q", "-b", "side", r.commits[1])
		for i := range 6 {
			r.git("commit", "-q", "--allow-empty", "-m", fmt.Sprint("side ", i))
		}
		r.git("checkout", "-q", "main")
		r.git("merge", "-q", "--no-ff", "-m", "merge", "side")
		r.commits[0] = r.commits[3]
		if result := r.result(r.bisection(buildCommand, fmt.Sprint("--find-fix=", findFix))); result.FirstBad+result.FirstGood != r.commits[5] {
			t.Errorf("%s: got %+v", letters, result)
		}
	}
}

func TestAnInstallRunsEvenForACachedBuild(t *testing.T) {
	t.Parallel()
	r := newRepo(t, history("...www")...)
	for range 2 {
		cmd := r.bisection("", "--install", `cp faults "$SCRATCH/installed"`)
		cmd.Args = append(cmd.Args[:len(cmd.Args)-1], "sh", "-c", `exec kernel $(cat "$SCRATCH/installed")`)
		if result := r.result(cmd); result.FirstBad != r.commits[3] {
			t.Errorf("got %+v", result)
		}
	}
}

func TestAPartialCloneIsRefused(t *testing.T) {
	t.Parallel()
	r := newRepo(t, history(".w")...)
	r.git("config", "uploadpack.allowFilter", "true")
	r.git("clone", "-q", "--filter=blob:none", "--no-checkout", "file://"+r.dir, r.scratch+"/partial")
	r.dir = r.scratch + "/partial"
	cmd := r.bisection(buildCommand)
	if output, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(output), "partial clone") {
		t.Errorf("%v: %s", cmd.ProcessState, output)
	}
}
