package campaign_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/opdiff/opdiff/internal/campaign"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/add"
)

func TestShardsAndJobsPartitionTheCampaign(t *testing.T) {
	var lock sync.Mutex
	var calls []string
	target := add.Target(op.Capabilities{Domain: "n<=300"}, func(in *add.Inputs) []float32 {
		lock.Lock()
		defer lock.Unlock()
		calls = append(calls, fmt.Sprint(in.X))
		for i := range in.X {
			in.X[i] += in.Y[i]
		}
		return in.X
	})
	// A relation repeats some calls, and which ones depends on the order.
	distinct := func() (all []string) {
		all, calls = slices.Compact(slices.Sorted(slices.Values(calls))), nil
		return all
	}
	check(t, campaign.Config{Target: target, Cases: 20})
	whole, parts, judged := distinct(), []string{}, 0
	for i := range 3 {
		judged += check(t, campaign.Config{Target: target, Cases: 20, Shard: campaign.Shard{Index: i, Of: 3}, Jobs: slices.Repeat([]op.Target{target}, i)}).Judged()
		parts = append(parts, distinct()...)
	}
	if slices.Sort(parts); judged != 20 || !slices.Equal(whole, parts) {
		t.Errorf("%d cases and %d calls, against %d", judged, len(parts), len(whole))
	}
}
