package job

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/kerf-hpc/kerf/internal/hostname"
)

// Ref is a job as a user names it: 17, 17.head, 17[], 17[3] or 17[3-5].head.
type Ref struct {
	ID      ID      // the whole array, if there are Indices
	Indices Indices // the elements named
	Server  string  // "" if not given
}

// ParseRef reads a job's name.
func ParseRef(text string) (Ref, error) {
	malformed := fmt.Errorf("illegally formed job identifier: %.80s", text)
	name, _, _ := strings.Cut(strings.TrimSpace(text), "@")
	name, server, _ := strings.Cut(name, ".")
	number, inside, isArray := strings.Cut(name, "[")
	seq, err := strconv.ParseUint(number, 10, 63)
	inside, closed := strings.CutSuffix(inside, "]")
	if err != nil || isArray != closed {
		return Ref{}, malformed
	}
	ref := Ref{ID: ID{Seq: seq, Index: Single}, Server: server}
	if isArray {
		ref.ID.Index = WholeArray
	}
	if inside != "" {
		if ref.Indices, err = ParseIndices(inside); err != nil {
			return Ref{}, malformed
		}
	}
	return ref, nil
}

// IsOn reports whether the name belongs to a server, whose domain may be left out or added.
func (r Ref) IsOn(server string) bool {
	return hostname.Short(r.Server) == "" || hostname.Same(r.Server, server)
}

// On returns the full name, with the server as typed or else the given one.
func (r Ref) On(server string) string {
	if r.Server != "" {
		server = r.Server
	}
	if r.Indices != nil {
		return fmt.Sprintf("%d[%s].%s", r.ID.Seq, r.Indices, server)
	}
	return r.ID.On(server)
}
