package bench_test

import (
	"context"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/opdiff/opdiff/internal/bench"
	"github.com/opdiff/opdiff/internal/campaign"
	"github.com/opdiff/opdiff/internal/report"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/operators"
	"github.com/opdiff/opdiff/tensor"
	"github.com/opdiff/opdiff/variants"
)

// A machine makes up the times of its kernels, which all drift together.
type machine struct {
	random *rand.Rand
	noise  float64
	calls  int
}

func (m *machine) build(t *testing.T, name string, milliseconds float64, wrongFrom int) campaign.Build {
	sound, _ := variants.Find("add")
	kernel, caps, _ := sound.Target.Open(t.Context())
	own := 0
	return campaign.Build{Name: name, Target: op.InProcess(caps, op.KernelFunc(func(ctx context.Context, call op.Call) (op.Reply, error) {
		reply, err := kernel.Run(ctx, call)
		if m.calls, own = m.calls+1, own+1; wrongFrom > 0 && own >= wrongFrom {
			tensor.Write(reply.Tensors["out"], 0, []float64{100})
		}
		reply.KernelTime = time.Duration(1e6 * milliseconds * (1 + float64(m.calls)/500) * math.Exp(m.noise*m.random.NormFloat64()))
		return reply, err
	}))}
}

func run(t *testing.T, limit *float64, builds ...campaign.Build) (*bench.Result, campaign.Verdict) {
	t.Helper()
	result, err := bench.Run(t.Context(), bench.Config{
		Campaign: campaign.Config{Operators: operators.All()}, Builds: builds, Shapes: []string{"n=8"}, Rounds: 20, Warmup: 1, Limit: limit,
	})
	if err != nil {
		t.Fatal(err)
	}
	verdict, _ := result.Verdict()
	return result, verdict
}

func TestIntervalsHoldTheTruthAndEqualBuildsAreWithinNoise(t *testing.T) {
	const runs = 40
	covered, quiet := 0, 0
	for seed := range uint64(runs) {
		m := &machine{random: rand.New(rand.NewPCG(seed, 0)), noise: 0.02}
		result, verdict := run(t, new(0.05), m.build(t, "old", 10, 0), m.build(t, "same", 10, 0), m.build(t, "slow", 12, 0))
		same, slow := result.Rows[0].Cells[1], result.Rows[0].Cells[2]
		if verdict != campaign.Fail || result.Regressed(same) || !result.Regressed(slow) {
			t.Fatal(report.BenchText(result, false))
		}
		if slow.Change.Low <= 0.2 && 0.2 <= slow.Change.High {
			covered++
		}
		if same.Change.WithinNoise {
			quiet++
		}
	}
	if covered < runs*9/10 || quiet < runs*19/20 {
		t.Errorf("of %d runs, %d held the true change, and %d saw none between equals", runs, covered, quiet)
	}
}

func TestAFastWrongBuildCannotWin(t *testing.T) {
	m := &machine{random: rand.New(rand.NewPCG(1, 0))}
	result, verdict := run(t, nil, m.build(t, "old", 10, 0), m.build(t, "cheat", 1, 15))
	if verdict != campaign.Fail || result.Rows[0].Cells[1].Times != nil || strings.Contains(string(report.BenchFormat(result)), "cheat") {
		t.Error(report.BenchText(result, false))
	}
}

func TestNoiseOverTheLimitIsNoPass(t *testing.T) {
	for noise, want := range map[float64]campaign.Verdict{0.005: campaign.Pass, 0.5: campaign.Untestable} {
		m := &machine{random: rand.New(rand.NewPCG(1, 0)), noise: noise}
		if result, verdict := run(t, new(0.05), m.build(t, "old", 10, 0), m.build(t, "new", 10, 0)); verdict != want {
			t.Error(report.BenchText(result, false))
		}
	}
}

func TestOneBuildWithoutItsOwnTimePutsAllOnTheWallClock(t *testing.T) {
	m := &machine{random: rand.New(rand.NewPCG(1, 0))}
	if result, _ := run(t, nil, m.build(t, "old", 10, 0), m.build(t, "silent", 0, 0)); result.Rows[0].KernelTime {
		t.Error(report.BenchText(result, false))
	}
}
