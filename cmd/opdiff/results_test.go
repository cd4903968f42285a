package main

import (
	"os"
	"path/filepath"
	"testing"
)

// FuzzResults merges and renders any file that claims to be a result.
func FuzzResults(f *testing.F) {
	whole, err := os.ReadFile("../../internal/record/testdata/schema1.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(whole)
	f.Add([]byte(`{"schema":1,"command":"check","verdict":"fail","shard":{"index":1,"of":1},"findings":[{"boundary":{"rows":["#."]},"where":{"outputs":{"o":{"heat":{"rows":[[1],[]]}}}}}]}`))
	f.Add([]byte(`{"schema":1,"command":"matrix","verdict":"pass","builds":[{}],"rows":[{"cells":[{},{}]}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		dir := t.TempDir()
		path := filepath.Join(dir, "result.json")
		os.WriteFile(path, text, 0o666)
		for _, args := range [][]string{{"report", path}, {"merge", path, "--out", dir}} {
			if status, said := run(t, append(args, "--html", path+".html", "--junit", path+".xml")...); status == 2 && said == "" {
				t.Errorf("%s refused it without a word", args[0])
			}
		}
	})
}
