package field_test

import (
	"path"
	"slices"
	"testing"

	"github.com/opdiff/opdiff"
	"github.com/opdiff/opdiff/define"
	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
)

// A family is one sound kernel, and the faults that can be switched on in it.
// Each fault has its report's mechanism or symptom, but its operator, types and thresholds may differ.
type family struct {
	operator *op.Operator
	target   func(bug string) op.Target // bug is a fault's name, or empty for the sound kernel
	faults   []fault                    // without their operator and target
}

// sets returns the faults by set. Once something is tuned on the last, it takes a new set to measure by.
func sets() map[string][]family {
	return map[string][]family{
		"first":   {firstPrefill(), firstDecode(), firstMatmul(), firstSoftmax(), firstRoPE(), firstConv(), firstRMSNorm(), firstAttention()},
		"second":  append(secondDeclared(), secondPrefill(), secondDecode(), secondMatmul(), secondSoftmax()),
		"third":   append(thirdDeclared(), thirdPrefill(), thirdDecode(), thirdMatmul(), thirdSoftmax()),
		"fourth":  append(slices.Concat(fourthAttention(), fourthDeclared()), fourthPrefill(), fourthDecode(), fourthMatmul(), fourthSoftmax(), fourthAdd()),
		"fifth":   append(slices.Concat(fifthAttention(), fifthDeclared()), fifthPrefill(), fifthDecode(), fifthMatmul(), fifthSoftmax(), fifthAdd()),
		"sixth":   append(slices.Concat(sixthAttention(), sixthDeclared()), sixthPrefill(), sixthDecode(), sixthMatmul(), sixthSoftmax(), sixthAdd()),
		"seventh": append(slices.Concat(seventhAttention(), seventhDeclared()), seventhPrefill(), seventhDecode(), seventhMatmul(), seventhSoftmax(), seventhAdd()),
		"eighth":  append(slices.Concat(eighthAttention(), eighthDeclared()), eighthPrefill(), eighthDecode(), eighthMatmul(), eighthSoftmax(), eighthAdd()),
		"ninth":   append(slices.Concat(ninthAttention(), ninthDeclared()), ninthPrefill(), ninthDecode(), ninthMatmul(), ninthSoftmax(), ninthAdd()),
		"tenth":   append(slices.Concat(tenthAttention(), tenthDeclared()), tenthPrefill(), tenthDecode(), tenthMatmul(), tenthSoftmax(), tenthAdd()),
	}
}

func faultsOf(set []family) (faults []fault) {
	for _, kernel := range set {
		for _, f := range kernel.faults {
			f.operator, f.target = kernel.operator, func() op.Target { return kernel.target(f.name) }
			faults = append(faults, f)
		}
	}
	return faults
}

// declare takes one function in both types: without a fault and in float64, it is the reference.
func declare(spec define.Spec, features []string, reference func(define.Data[float64], string), kernel func(define.Data[float32], string), faults ...fault) family {
	spec.Reference = func(d define.Data[float64]) { reference(d, "") }
	return family{spec.MustOperator(), func(bug string) op.Target {
		return spec.Target(op.Capabilities{Features: features}, func(d define.Data[float32]) { kernel(d, bug) })
	}, faults}
}

func tensorOf(name string, shape ...string) define.Tensor {
	return define.Tensor{Name: name, Shape: shape}
}

func TestKernelsAreSoundWithoutTheirFault(t *testing.T) {
	const cases = 200
	if *set == "" {
		t.Skip("needs -set; run make soak-field")
	}
	for name, families := range sets() {
		for _, kernel := range families {
			t.Run(name+"/"+kernel.operator.Name, func(t *testing.T) {
				t.Parallel()
				options := []opdiff.Option{opdiff.Cases(cases), opdiff.Dir(t.TempDir())}
				if !slices.Contains(operators.All(), kernel.operator) {
					options = append(options, opdiff.Operator(kernel.operator))
				}
				opdiff.Check(t, kernel.target(""), options...)
			})
		}
	}
}

func TestTheLastSetCitesNewReports(t *testing.T) {
	cited := map[string]int{}
	for _, set := range sets() {
		for _, f := range faultsOf(set) {
			cited[path.Base(f.source)]++ // some sources leave out the repository's owner
		}
	}
	for _, f := range faultsOf(sets()["tenth"]) {
		if cited[path.Base(f.source)] > 1 {
			t.Errorf("%s: another fault cites %s", f.name, f.source)
		}
	}
}
