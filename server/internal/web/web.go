// Package web serves the read-only dashboard, Prometheus metrics and a health check.
package web

import (
	"compress/gzip"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/server/internal/watch"
)

//go:embed static
var static embed.FS

// patience bounds the wait for the server's loop.
const patience = 5 * time.Second

// Listen opens an address. A bare port is on loopback. The warning, if any, is for whoever starts the server.
func Listen(address string) (listener net.Listener, warning string, err error) {
	if _, err := strconv.Atoi(address); err == nil {
		address = "127.0.0.1:" + address
	}
	listener, err = net.Listen("tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, "", fmt.Errorf("--http %s: the port is in use; choose another, or stop what listens there", address)
	case err != nil:
		return nil, "", fmt.Errorf("--http %+q: %w; give a port or HOST:PORT, such as 127.0.0.1:8080", address, errors.Unwrap(err))
	case !onLoopback(listener):
		warning = fmt.Sprintf("the dashboard has no login: whoever reaches %s sees all jobs' names and owners; "+
			"to keep it private, use --http 127.0.0.1:PORT behind a proxy", listener.Addr())
	}
	return listener, warning, nil
}

func onLoopback(listener net.Listener) bool { return listener.Addr().(*net.TCPAddr).IP.IsLoopback() }

// Serve answers on a listener from Listen until ctx ends, and closes it.
func Serve(ctx context.Context, listener net.Listener, source watch.Source, log *slog.Logger) error {
	server := &http.Server{
		Handler: newSite(source, !onLoopback(listener)).routes(), ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// site shares each answer of the server among all viewers, so that their number costs its loop nothing.
type site struct {
	source   watch.Source
	exposed  bool
	snapshot cached[*watch.Snapshot]
	overview cached[*overview]
	idle     cached[api.IdleReport]
	searches *rate.Limiter
}

// searchesPerSecond bounds the listings of the queue, which differ from viewer to viewer.
const searchesPerSecond = 20

func newSite(source watch.Source, exposed bool) *site {
	s := &site{source: source, exposed: exposed, searches: rate.NewLimiter(searchesPerSecond, searchesPerSecond)}
	s.snapshot.keep, s.snapshot.fetch = time.Second, source.Look
	s.overview.keep, s.overview.fetch = time.Second/2, s.makeOverview
	s.idle.keep, s.idle.fetch = 10*time.Second, func(ctx context.Context) (api.IdleReport, error) {
		return source.IdleTime(ctx, time.Now().Add(-24*time.Hour).Unix())
	}
	return s
}

func (s *site) routes() http.Handler {
	files, _ := fs.Sub(static, "static")
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	mux.Handle("GET /metrics", s.metrics())
	mux.HandleFunc("GET /healthz", s.health)
	mux.HandleFunc("GET /data/overview", serveJSON(func(r *http.Request) (*overview, error) { return s.overview.get() }))
	mux.HandleFunc("GET /data/jobs", serveJSON(s.search))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache")
		mux.ServeHTTP(w, r)
	})
}

func (s *site) health(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	switch err := s.source.Health(ctx); {
	case err == nil:
		fmt.Fprintln(w, "ok")
	case errors.Is(err, watch.ErrStandby) && !r.URL.Query().Has("leader"):
		fmt.Fprintln(w, "standby")
	default:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

func serveJSON[T any](answer func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := answer(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		var body io.Writer = w
		if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
			w.Header().Set("Content-Encoding", "gzip")
			packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
			defer packed.Close()
			body = packed
		}
		_ = json.NewEncoder(body).Encode(value) // the viewer has gone
	}
}

// cached fetches a value at most once in a while, however many ask.
type cached[T any] struct {
	keep  time.Duration
	fetch func(context.Context) (T, error)

	mutex sync.Mutex
	until time.Time
	value T
	err   error
}

func (c *cached[T]) get() (T, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if time.Now().After(c.until) {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		c.value, c.err = c.fetch(ctx)
		c.until = time.Now().Add(c.keep)
	}
	return c.value, c.err
}
