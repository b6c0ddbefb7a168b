// Package username is the one rule for the names of users and groups. A name is whatever the name service
// gives, such as ann@ad.example.com, AD\ann or 20231234, so only the last "@" of a text can begin a host.
package username

import (
	"strings"

	"github.com/kerf-hpc/kerf/internal/hostname"
)

// Split parts a text that is known to end in a host, such as a Job_Owner.
func Split(located string) (name, host string) {
	at := strings.LastIndexByte(located, '@')
	if at < 0 {
		return located, ""
	}
	return located[:at], located[at+1:]
}

// Readings returns the names that a typed NAME[@HOST] may stand for.
func Readings(typed string) []string {
	name, _ := Split(typed)
	if name == typed {
		return []string{typed}
	}
	return []string{typed, name}
}

// Fits reports whether a typed NAME[@HOST] stands for a name on a host. Either part may begin with "*".
func Fits(typed, name, host string) bool {
	if fitsName(typed, name) {
		return true
	}
	who, where := Split(typed)
	return who != typed && fitsName(who, name) && hostname.Fits(where, host)
}

// fitsName takes an empty pattern for everybody, as PBS does in "@HOST" and a bare "-".
func fitsName(pattern, name string) bool {
	suffix, wild := strings.CutPrefix(pattern, "*")
	return pattern == "" || pattern == name || wild && strings.HasSuffix(name, suffix)
}
