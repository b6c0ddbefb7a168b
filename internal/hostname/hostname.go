// Package hostname compares the names of hosts, which people type with a domain or without.
package hostname

import "strings"

// Short returns a name without its domain.
func Short(name string) string {
	short, _, _ := strings.Cut(name, ".")
	return short
}

// Same reports whether two names differ only in their domains and letter case.
func Same(a, b string) bool { return strings.EqualFold(Short(a), Short(b)) }
