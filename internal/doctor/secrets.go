package doctor

import (
	"context"
	"io/fs"
	"path"
	"strings"

	"github.com/kerf-hpc/kerf/internal/pki"
)

// checkSecrets looks for tokens in the units' settings, and in the files that those name.
func (h *host) checkSecrets(_ context.Context, r *report) {
	settings, _ := fs.Glob(h.Root, "etc/kerf/*.env")
	for _, file := range settings {
		for line := range strings.Lines(readText(h.Root, file)) {
			value, found := strings.CutPrefix(strings.TrimSpace(line), "KERF_TOKEN=")
			value = strings.Trim(value, `"'`)
			switch {
			case found && strings.HasPrefix(value, pki.TokenPrefix):
				h.checkPrivate(r, file)
			case found && path.IsAbs(value):
				h.checkPrivate(r, path.Clean(value)[1:])
			}
		}
	}
	r.otherwise("others can read no token in /etc/kerf")
}

func (h *host) checkPrivate(r *report, file string) {
	if info, err := fs.Stat(h.Root, file); err == nil && info.Mode()&0o044 != 0 {
		r.fail("others can read the token in /"+file, `run "chmod go= /`+file+`", and on a server "kerf revoke --tokens" unless it has expired`)
	}
}
