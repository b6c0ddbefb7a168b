package job

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const lastSignal = 64

// ParseSignal reads USR1, sigusr1 or 10.
func ParseSignal(text string) (syscall.Signal, error) {
	if n, err := strconv.Atoi(text); err == nil && n > 0 && n <= lastSignal {
		return syscall.Signal(n), nil
	}
	if signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(text), "SIG")); signal != 0 {
		return signal, nil
	}
	return 0, fmt.Errorf("%+.40q is not a signal; give a name such as USR1, or a number from 1 to %d", text, lastSignal)
}
