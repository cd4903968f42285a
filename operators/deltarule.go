package operators

import (
	"github.com/opdiff/opdiff/op"
	rule "github.com/opdiff/opdiff/op/deltarule"
	reference "github.com/opdiff/opdiff/oracle/deltarule"
	checks "github.com/opdiff/opdiff/properties/deltarule"
	"github.com/opdiff/opdiff/shapes"
	cases "github.com/opdiff/opdiff/shapes/deltarule"
)

// DeltaRule returns the gated delta rule.
func DeltaRule() *op.Operator {
	return &op.Operator{
		Name:      rule.Name,
		Space:     cases.Space(),
		Region:    cases.Region,
		Cases:     cases.NumberedCases,
		Revealing: cases.Revealing,
		Admits:    cases.Admits,
		Build:     cases.Build,
		Oracle:    reference.Reference,
		Locate:    locateInDeltaRule,
		Modest:    4e6,
		Features:  rule.Features(),
		Relations: checks.Relations(),
		Mistakes:  checks.Mistakes(),
		Maps:      map[string][2]string{"out": {"head", "token"}, "final_state": {"column", "key channel"}},
		Chunks:    map[string]int{"token": 64},
	}
}

func locateInDeltaRule(shape shapes.Shape, output string, index []int) []op.Coordinate {
	if output == "final_state" {
		return op.Place([]string{"sequence", "head", "column", "key channel"}, index...)
	}
	seq, token := 0, index[0]
	for token >= shape.Lens[seq] {
		token -= shape.Lens[seq]
		seq++
	}
	return op.Place([]string{"sequence", "token", "head", "column"}, seq, token, index[1], index[2])
}
