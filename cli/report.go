package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

func (in *invocation) reportCommand() *cobra.Command {
	var files outputs
	command := &cobra.Command{
		Use:   "report (--html FILE | --junit FILE) RESULT.json...",
		Short: "Render saved results as one HTML page or JUnit file",
		Long: `Report reads what the --json of check, replay, merge, bisect or matrix wrote.
It exits with 0 if it could write the report, whatever the verdicts.`,
		Example:               "  opdiff report check.json matrix.json --html report.html",
		DisableFlagsInUseLine: true,
		RunE: func(_ *cobra.Command, paths []string) error {
			if files.htmlFile == "" && files.junitFile == "" {
				return errors.New("nothing to write; give --html FILE or --junit FILE")
			}
			results, err := loadResults(paths)
			if err != nil {
				return err
			}
			return in.writeReports(&files, results...)
		},
	}
	files.registerReports(command.Flags())
	return command
}
