package cli

import (
	"fmt"
	"io"

	"github.com/spf13/pflag"

	"github.com/opdiff/opdiff/internal/atomicfile"
	"github.com/opdiff/opdiff/internal/record"
)

// outputs are the files that a result is written to.
type outputs struct{ jsonFile string }

func (o *outputs) register(set *pflag.FlagSet) {
	set.StringVar(&o.jsonFile, "json", "", "write the result as JSON to `FILE`; - is standard output")
}

// publish writes a result as text, and to each file that was asked for.
func (in *invocation) publish(o *outputs, text string, result *record.Result) error {
	return in.print(o.jsonFile, text, func() ([]byte, error) { return record.Encode(result) })
}

// print writes a result as text, and as JSON if jsonFile is set.
func (in *invocation) print(jsonFile, text string, encode func() ([]byte, error)) error {
	if _, err := io.WriteString(in.textOutput(jsonFile), text); err != nil {
		return fmt.Errorf("cannot print the result: %w", err)
	}
	if jsonFile == "" {
		return nil
	}
	data, err := encode()
	if err != nil {
		return err
	}
	return in.writeFile(jsonFile, data)
}

// textOutput is standard output, unless the JSON goes there.
func (in *invocation) textOutput(jsonFile string) io.Writer {
	if jsonFile == "-" {
		return in.Stderr
	}
	return in.Stdout
}

func (in *invocation) writeFile(path string, data []byte) error {
	if path == "-" {
		_, err := in.Stdout.Write(data)
		return err
	}
	return atomicfile.Write(path, data)
}
