package broker

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
)

// logger passes NATS's messages on, at lower levels: most of its warnings, and errors such as
// a peer that is away, are routine, and Kerf reports the ones that are not.
type logger struct {
	log   *slog.Logger
	fatal atomic.Pointer[string]
}

func (l *logger) print(level slog.Level, format string, args []any) {
	if l.log.Enabled(context.Background(), level) {
		l.log.Log(context.Background(), level, "nats", "text", fmt.Sprintf(format, args...))
	}
}

func (l *logger) Tracef(string, ...any)              {}
func (l *logger) Debugf(string, ...any)              {}
func (l *logger) Noticef(format string, args ...any) { l.print(slog.LevelDebug, format, args) }
func (l *logger) Warnf(format string, args ...any)   { l.print(slog.LevelDebug, format, args) }
func (l *logger) Errorf(format string, args ...any)  { l.print(slog.LevelInfo, format, args) }

// Fatalf keeps the cause for Start to return.
func (l *logger) Fatalf(format string, args ...any) {
	l.fatal.CompareAndSwap(nil, new(fmt.Sprintf(format, args...)))
}
