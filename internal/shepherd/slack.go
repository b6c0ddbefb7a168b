package shepherd

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// A thread's timer slack is how late the kernel may wake it, and children inherit it. A young Go program
// wakes its monitor thread every 20 µs, which costs a shepherd more than its work. A job gets Linux's default back.
const (
	shepherdSlack = time.Millisecond
	usualSlack    = 50 * time.Microsecond
)

// slacken gives a shepherd's slack to the children that this goroutine starts, until restore is called.
func slacken() (restore func()) {
	runtime.LockOSThread()
	setSlack(shepherdSlack)
	return func() {
		setSlack(usualSlack)
		runtime.UnlockOSThread()
	}
}

func setSlack(slack time.Duration) { _ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0) }
