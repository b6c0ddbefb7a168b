package make_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestSettingsThatMayHoldATokenAreInstalledPrivate(t *testing.T) {
	root := t.TempDir()
	folder := filepath.Join(root, "etc", "kerf")
	if err := os.MkdirAll(folder, 0o755); err != nil {
		t.Fatal(err)
	}
	const own = "KERF_TOKEN=kerf1.abc\n"
	if err := os.WriteFile(filepath.Join(folder, "server.env"), []byte(own), 0o644); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.Command("make", "-C", "..", "install-settings", "DESTDIR="+root).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, name := range []string{"mom.env", "server.env", "up.env"} {
		info, err := os.Stat(filepath.Join(folder, name))
		if err != nil {
			t.Fatal(err)
		}
		if info.Mode() != 0o600 {
			t.Errorf("%s has the mode %v", name, info.Mode())
		}
	}
	if kept, _ := os.ReadFile(filepath.Join(folder, "server.env")); string(kept) != own {
		t.Errorf("the site's own file became %q", kept)
	}
}
