package hookrun

import (
	"context"
	"errors"

	"github.com/kerf-hpc/kerf/hooks"
)

type interpreter struct{}

func (*interpreter) stop() {}
func (*interpreter) run(context.Context, *call) (hooks.Output, error) {
	return hooks.Output{}, errors.ErrUnsupported
}
func (*call) runProgram(context.Context) (hooks.Output, error) {
	return hooks.Output{}, errors.ErrUnsupported
}
