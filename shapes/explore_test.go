package shapes

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

func explore(t *testing.T, region *Region, anchor Case, fails func(Case) bool) (e Explanation, calls int) {
	t.Helper()
	e, err := Explorer{Region: region, Budget: 1e9, Revealing: sixOthers, Probe: func(c Case) (Answer, error) {
		if calls++; region.Check(c.Shape) != nil {
			t.Fatalf("probed %v, outside the region", c.Shape)
		}
		return map[bool]Answer{true: Fails, false: Passes}[fails(c)], nil
	}}.Explore(anchor, nil)
	if err != nil {
		t.Fatal(err)
	}
	return e, calls
}

func TestFindsTheExactRule(t *testing.T) {
	for want, fault := range map[string]func(sizes) bool{
		"":                               func(sizes) bool { return true },
		"len>=65,len%64==1,dv%8!=0":      func(s sizes) bool { return s.len > 64 && s.len%64 == 1 && s.dv%8 != 0 },
		"len>=64,hv>=9,dk>=81,dk<=96":    func(s sizes) bool { return s.dk > 80 && s.dk <= 96 && s.hv > 8 && s.len >= 64 },
		"len>=65,len%64!=0":              func(s sizes) bool { return s.len > 64 && s.len%64 != 0 },
		"dv>=49,dv%48!=0":                func(s sizes) bool { return s.dv > 48 && s.dv%48 != 0 },
		"len%256==0":                     func(s sizes) bool { return s.len%256 == 0 && s.len > 0 },
		"len>=49,len%48==1":              func(s sizes) bool { return s.len > 48 && s.len%48 == 1 },
		"len%32>=17":                     func(s sizes) bool { return s.len%32 > 16 },
		"len*hv>=513":                    func(s sizes) bool { return s.len*s.hv > 512 },
		"len*hv>=528,len*hv%16==0":       func(s sizes) bool { return s.len*s.hv > 512 && s.len*s.hv%16 == 0 },
		"dk*dv>=4097":                    func(s sizes) bool { return s.dk*s.dv > 4096 },
		"seqs*hv>=41":                    func(s sizes) bool { return s.seqs*s.hv > 40 },
		"tokens>=301":                    func(s sizes) bool { return s.tokens > 300 },
		"dk==dv,dk>=2":                   func(s sizes) bool { return s.dk == s.dv && s.dk > 1 },
		"dv!=pow2(dv)":                   func(s sizes) bool { return s.dv&(s.dv-1) != 0 },
		"dk>=32,dk==pow2(dk)":            func(s sizes) bool { return s.dk > 16 && s.dk&(s.dk-1) == 0 },
		"dk>dv":                          func(s sizes) bool { return s.dk > s.dv },
		"hqk>=2,ratio>=2":                func(s sizes) bool { return s.hqk > 1 && s.hv > s.hqk },
		"seqs>=3,dk==128":                func(s sizes) bool { return s.seqs > 2 && s.dk == 128 },
		"hv>=9,hv%8!=0":                  func(s sizes) bool { return s.hv > 8 && s.hv%8 != 0 },
		"dv>=48,dv%16==0":                func(s sizes) bool { return s.dv > 32 && s.dv%16 == 0 },
		"len>=64,dk>=129,dk<=176,dv>=81": func(s sizes) bool { return s.len >= 64 && s.dk > 128 && s.dk <= 176 && s.dv > 80 },
		"len>=100,len<=150,dv%2==1":      func(s sizes) bool { return s.len >= 100 && s.len <= 150 && s.dv%2 == 1 },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			region, fails := mustRegion(t, ""), someSequence(fault)
			anchors, shrinkCalls := shrinkFromSeeds(t, region, 1, fails)
			for _, anchor := range anchors {
				e, calls := explore(t, region, anchor, fails)
				for seed := range uint64(1000) {
					if s := drawShape(region, seed); e.Rule.Holds(s) != fails(Case{Shape: s}) {
						t.Fatalf("from %v: got %s, which is wrong at %v", anchor.Shape, e.Rule, s)
					}
				}
				if shrinkCalls+calls >= 1000 || len(e.Trials) < 20 || slices.ContainsFunc(e.Trials, func(t Trial) bool { return t.Inside != t.Fails }) {
					t.Errorf("%s took %d and %d calls, and had the trials %v", e.Rule, shrinkCalls, calls, e.Trials)
				}
			}
		})
	}
}

func TestNamesTheBordersAndWhatDoesNotMatter(t *testing.T) {
	e, _ := explore(t, mustRegion(t, "dk%16==0,dk<=128"), Case{Shape: shape(1, 1, 48, 1, 65)}, someSequence(func(s sizes) bool {
		return s.len > 64 && s.dk > 32 && s.dk <= 80
	}))
	if e.Rule.String() != "len>=65,dk>=48,dk<=80" || !slices.Equal(e.Borders, []string{"len=64", "dk=32", "dk=96"}) ||
		!slices.Equal(e.Irrelevant, []string{"seqs", "hqk", "hv", "dv"}) || !slices.Equal(e.Rule.Exits(), []string{"len<65", "dk<48", "dk>80"}) {
		t.Errorf("got %s, %v, %v", e.Rule, e.Borders, e.Irrelevant)
	}
}

func TestAnotherBugAndShyDataDoNotBendTheRule(t *testing.T) {
	e, _ := explore(t, mustRegion(t, ""), Case{Shape: shape(1, 2, 1, 1, 2), Seed: 1}, func(c Case) bool {
		shy := Mix(c.Seed, uint64(c.Shape.Tokens()+c.Shape.Axes["dk"]))%10 == 0
		return someSequence(func(s sizes) bool { return !shy && s.len > 1 && s.hv > 1 && s.dv%16 != 0 || s.len >= 64 && s.dk > 128 })(c)
	})
	if e.Rule.String() != "len>=2,hv>=2,dv%16!=0" {
		t.Errorf("got %s", e.Rule)
	}
}

func TestAnUpperBoundGoesOnlyIfTheFailureFadesThere(t *testing.T) {
	for want, isFaint := range map[string]func(s Shape) bool{
		"hv>=3":        func(s Shape) bool { return s.Axes["dk"] > 50 },
		"hv>=3,dk<=64": func(s Shape) bool { return s.equal(shape(1, 3, 64, 1, 1)) },
	} {
		var last Shape
		fails := someSequence(func(s sizes) bool { return s.hv >= 3 && s.dk <= 64 })
		e, err := Explorer{
			Region: mustRegion(t, ""), Budget: 1e9, Revealing: sixOthers,
			Faint: func() bool { return isFaint(last) },
			Probe: func(c Case) (Answer, error) {
				last = c.Shape
				return map[bool]Answer{true: Fails, false: Passes}[fails(c)], nil
			},
		}.Explore(Case{Shape: shape(1, 3, 1, 1, 1)}, nil)
		if err != nil || e.Rule.String() != want {
			t.Errorf("got %s, %v, want %s", e.Rule, err, want)
		}
	}
}

func TestLuckyPassesEarnNoCondition(t *testing.T) {
	// Each gives the percentage of seeds that show the fault at a dk, with the plain values and with the revealing ones.
	for name, c := range map[string]struct {
		percent func(dk int) (plain, revealing int)
		want    string
	}{
		"it grows rare":        {func(dk int) (int, int) { return max(100-dk, 25), max(100-dk, 25) }, "hv>=17"},
		"plain values lose it": {func(dk int) (int, int) { return 100 - dk/3, 100 }, "hv>=17"},
		"it has an edge":       {func(dk int) (int, int) { return 60 * min(100/dk, 1), 60 * min(100/dk, 1) }, "hv>=17,dk<=100"},
	} {
		for seed := range uint64(3) {
			t.Run(fmt.Sprint(name, ", seed ", seed), func(t *testing.T) {
				t.Parallel()
				anchor := Case{Shape: shape(1, 17, 1, 1, 1), Seed: seed}
				first := sixOthers(anchor)[0] // an operator's first revealing case has the plain values
				e, _ := explore(t, mustRegion(t, ""), anchor, func(probe Case) bool {
					return someSequence(func(s sizes) bool {
						percent, revealing := c.percent(s.dk)
						if probe.Values != nil && probe.Seed != first.Seed {
							percent = revealing
						}
						luck := Mix(probe.Seed, uint64(s.tokens), uint64(s.hv), uint64(s.dk), uint64(s.dv)) % 100
						return s.hv >= 17 && int(luck) < percent
					})(probe)
				})
				if e.Rule.String() != c.want {
					t.Errorf("got %s", e.Rule)
				}
			})
		}
	}
}

func TestTrialsAreDistinctShapesThatWereJudged(t *testing.T) {
	region := mustRegion(t, "seqs==1,len==1,hv<=6,dk<=6,dv<=6")
	var last Shape
	e, err := Explorer{
		Region: region, Budget: 1e9, Revealing: sixOthers,
		Draw:     func(part *Region, number int) (Case, bool) { return Case{Shape: drawShape(part, uint64(number))}, true },
		Unjudged: func() bool { return last.Axes["dk"] == 1 },
		Probe: func(c Case) (Answer, error) {
			last = c.Shape
			return map[bool]Answer{true: Fails, false: Passes}[last.Axes["dk"] > 1], nil
		},
	}.Explore(Case{Shape: shape(1, 1, 2, 1, 1)}, nil)
	if err != nil || e.Rule.String() != "dk>=2" || e.Borders != nil || len(e.Trials) == 0 {
		t.Fatalf("got %s with %v and %d trials, %v", e.Rule, e.Borders, len(e.Trials), err)
	}
	for i, trial := range e.Trials {
		if !trial.Fails || slices.ContainsFunc(e.Trials[:i], func(other Trial) bool { return other.equal(trial.Shape) }) {
			t.Errorf("%v is unjudged or a repeat", trial.Shape)
		}
	}
}

func TestAnErrorLeavesWhatIsKnown(t *testing.T) {
	stop := errors.New("stop")
	e, err := Explorer{Region: mustRegion(t, ""), Probe: func(Case) (Answer, error) { return Hidden, stop }}.
		Explore(Case{Shape: shape(1, 1, 17, 1, 1)}, []Trial{{Shape: shape(1, 1, 16, 1, 1)}})
	if err != stop || e.Rule.String() != "dk>=17" || e.Trials != nil {
		t.Errorf("got %s, %v", e.Rule, err)
	}
}
