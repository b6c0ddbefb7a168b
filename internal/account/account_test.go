package account

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	passwd = `seven:x:7:7::/seven:/bin/sh
20231234:x:61001:61001::/student:/bin/sh
other:x:20231234:61002::/other:/bin/sh
0:x:61003:61003::/zero:/bin/sh
ann@ad.example.com:x:61004:61004::/ann:/bin/sh
AD\bob:x:61005:61004::/bob:/bin/sh
`
	group = `61011:x:61001:
domain users:x:61004:20231234
class:x:61011:20231234
61002:x:61012:other
`
)

// replaceFiles gives the test's thread, and the programs that it starts, other users and groups.
func replaceFiles(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("needs root")
	}
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	runtime.LockOSThread() // for good, so that the thread is discarded
	check(unix.Unshare(unix.CLONE_NEWNS))
	check(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	for name, content := range map[string]string{"passwd": passwd, "group": group} {
		path := filepath.Join(t.TempDir(), name)
		check(os.WriteFile(path, []byte(content), 0o644))
		check(unix.Mount(path, "/etc/"+name, "", unix.MS_BIND, ""))
	}
}

func describe(user *User, err error) string {
	switch {
	case errors.Is(err, ErrUnknown):
		return "unknown"
	case err != nil:
		return err.Error()
	}
	return fmt.Sprintf("%s %d %v %q", user.Name, user.UID, user.GIDs, user.Groups)
}

func TestANameIsNeverTakenForANumber(t *testing.T) {
	replaceFiles(t)
	const student = `20231234 61001 [61001 61004 61011] ["61011" "domain users" "class"]`
	const other = `other 20231234 [61002 61012] ["#61002" "61002"]`
	for range 2 { // the second time from the cache
		for uid, want := range map[uint32]string{61001: student, 20231234: other, 61999: "unknown"} {
			got := describe(LookupUID(uid))
			if got != want {
				t.Errorf("uid %d: got %s, want %s", uid, got, want)
			}
		}
		for name, want := range map[string]string{
			"20231234": student, "other": other,
			"0":                  `0 61003 [61003] ["61003"]`,
			"ann@ad.example.com": `ann@ad.example.com 61004 [61004] ["domain users"]`,
			`AD\bob`:             `AD\bob 61005 [61004] ["domain users"]`,
			"7":                  "unknown", "007": "unknown", "+7": "unknown", " 7": "unknown", "4294967303": "unknown",
			"61999": "unknown", "": "unknown", "ann": "unknown",
		} {
			got := describe(Lookup(name))
			if got != want {
				t.Errorf("%q: got %s, want %s", name, got, want)
			}
		}
	}
}
