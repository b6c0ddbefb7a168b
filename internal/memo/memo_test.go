package memo

import "testing"

func TestComputesOnceUntilFull(t *testing.T) {
	table, computed := Table[string, string]{Limit: 4}, ""
	for _, key := range []string{"a", "bb", "a", "bb", "cc", "cc", "a"} {
		got := table.Get(key, func() (string, int) {
			computed += key + " "
			return key + "!", len(key)
		})
		if got != key+"!" {
			t.Errorf("Get(%q) = %q", key, got)
		}
	}
	if want := "a bb cc a "; computed != want {
		t.Errorf("computed %q, want %q", computed, want)
	}
}
