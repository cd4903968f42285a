// Package operators assembles each built-in operator from its generators and its oracle.
package operators

import "github.com/opdiff/opdiff/op"

// All returns the built-in operators.
func All() []*op.Operator {
	return []*op.Operator{DeltaRule(), Decode(), Matmul(), Softmax(), Add()}
}
