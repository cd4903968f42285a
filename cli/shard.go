package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/opdiff/opdiff/internal/campaign"
	"github.com/opdiff/opdiff/internal/record"
)

const mostJobs = 256

// spreadFlags divide a campaign among machines, and among processes on one.
type spreadFlags struct {
	shard string
	jobs  int
}

func (f *spreadFlags) register(set *pflag.FlagSet) {
	set.StringVar(&f.shard, "shard", "", "run only part `I/N` of the campaign, from 1/N to N/N; 'opdiff merge' joins them")
	set.IntVar(&f.jobs, "jobs", 1, "run `N` kernel processes; each gets its index from 0 in OPDIFF_JOB and for {job}")
}

func (f *spreadFlags) resolve(t *target, seed string, config *campaign.Config) error {
	if f.jobs > mostJobs {
		return fmt.Errorf("--jobs is %d, want at most %d", f.jobs, mostJobs)
	}
	for job := range f.jobs {
		if job == 0 {
			t.Target = t.job(0, f.jobs)
		} else {
			config.Jobs = append(config.Jobs, t.job(job, f.jobs))
		}
	}
	if f.shard == "" {
		return nil
	}
	first, second, _ := strings.Cut(f.shard, "/")
	index, _ := strconv.Atoi(first)
	of, _ := strconv.Atoi(second)
	switch {
	case index < 1 || index > of || of > record.MostShards:
		return fmt.Errorf("--shard is %q, want I/N with I from 1 to N, such as 1/4, and N at most %d", f.shard, record.MostShards)
	case seed == "random":
		return errors.New("with --seed random each shard would be of another campaign; give them all one number")
	}
	config.Shard = campaign.Shard{Index: index - 1, Of: of}
	return nil
}

// shardOf returns what a merge needs to know of a shard, or nil for a whole campaign.
func shardOf(config campaign.Config, result *campaign.Result) *record.Shard {
	if config.Shard.Of == 0 {
		return nil
	}
	settings := map[string]string{
		"seed": fmt.Sprint(config.Seed), "cases": fmt.Sprint(config.Cases), "time": config.Time.String(), "where": config.Where,
		"rule": result.Peer, "limits": fmt.Sprintf("%+v", config.Limits), "variant": config.Variant, "version": release(),
	}
	if result.Operator != nil {
		settings["declaration"] = campaign.Declaration(result.Kernel)
	}
	return &record.Shard{Index: config.Shard.Index + 1, Of: config.Shard.Of, Campaign: settings}
}
