package durable

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAChangedBitIsDamageOrHarmless(t *testing.T) {
	type settings struct{ Host string }
	path, want := filepath.Join(t.TempDir(), "file"), settings{"head"}
	if err := Save(path, 1, want); err != nil {
		t.Fatal(err)
	}
	whole, _ := os.ReadFile(path)
	for bit := range 8 * len(whole) {
		data := bytes.Clone(whole)
		data[bit/8] ^= 1 << (bit % 8)
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := Load[settings](path, 1)
		if err == nil && got != want || err != nil && !strings.Contains(err.Error(), "is damaged") {
			t.Errorf("%q gives %v and %v", data, got, err)
		}
	}
}

func TestALaterVersionIsNotDamage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := Save(path, 2, "value"); err != nil {
		t.Fatal(err)
	}
	if _, err := Load[string](path, 1); !errors.Is(err, ErrNewer) || strings.Contains(err.Error(), "damaged") {
		t.Error(err)
	}
}
