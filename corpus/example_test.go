package corpus_test

import (
	"fmt"

	"github.com/opdiff/opdiff/corpus"
)

func ExampleDecode() {
	c, err := corpus.Decode([]byte(`{"opdiff_case": 1, "op": "add", "calls": [{"shape": {"n": 129}, "dtype": "f16", "recipe": 1}]}`))
	fmt.Println(c.Op, c.Calls[0].Shape.Size("n"), err)
	// Output: add 129 <nil>
}
