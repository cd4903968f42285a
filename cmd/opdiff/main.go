// Opdiff checks a kernel against a float64 oracle, and shrinks what fails.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/opdiff/opdiff/cli"
	"github.com/opdiff/opdiff/operators"
	"github.com/opdiff/opdiff/variants"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	app := cli.App{Operators: operators.All(), Variants: variants.All(), Stdout: os.Stdout, Stderr: os.Stderr}
	os.Exit(app.Run(ctx, os.Args))
}
