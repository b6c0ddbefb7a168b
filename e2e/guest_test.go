//go:build guest

package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

// TestGuest runs the scenarios that change the machine itself. "make test-vm" builds it for the guest.
func TestGuest(t *testing.T) {
	if name, _ := os.Hostname(); name != "guest" {
		t.Fatal("these scenarios add users and change PAM; run them with make test-vm")
	}
	files, err := filepath.Glob("vm/*.txtar")
	check(t, err)
	runScripts(t, files...)
}
