// Package hostname is the one rule for the names of hosts, which people type in any letter case,
// and with a domain or without.
package hostname

import (
	"net/netip"
	"strings"
)

// Short returns a name without its domain. An address has none.
func Short(name string) string {
	short, _, dotted := strings.Cut(name, ".")
	if dotted && isAddress(name) {
		return name
	}
	return short
}

func isAddress(name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil
}

// Key is equal for all names that are the Same, so it can index them.
func Key(name string) string { return strings.ToLower(Short(name)) }

// Same reports whether two names mean one host. Their domains count only if both have one.
func Same(a, b string) bool {
	a, b = strings.TrimSuffix(a, "."), strings.TrimSuffix(b, ".")
	return strings.EqualFold(a, b) || strings.EqualFold(Short(a), b) || strings.EqualFold(a, Short(b))
}

// Fits is Same for a pattern, which may begin with "*".
func Fits(pattern, name string) bool {
	if suffix, wild := strings.CutPrefix(pattern, "*"); wild {
		return strings.HasSuffix(strings.ToLower(name), strings.ToLower(suffix))
	}
	return Same(pattern, name)
}

// Find returns the one of some names that a typed name means, or "" if it fits none or several.
func Find(names []string, typed string) (found string) {
	fitting := 0
	for _, name := range names {
		if strings.EqualFold(name, typed) {
			return name
		}
		if Same(name, typed) {
			found = name
			fitting++
		}
	}
	if fitting > 1 {
		return ""
	}
	return found
}
