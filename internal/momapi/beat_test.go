package momapi

import (
	"fmt"
	"testing"
	"time"
)

func TestHostsBeatInTimeAndInEvenGroups(t *testing.T) {
	const hosts, slots = 2000, int(beatEvery / beatSlot)
	together := map[time.Duration]int{}
	for i := range hosts {
		name, now := fmt.Sprintf("gpu%04d", i), time.Unix(1_800_000_000, int64(i)*7_777_777)
		wait := UntilBeat(name, now)
		if beat := now.Add(wait); wait <= 0 || wait >= Heartbeat || UntilBeat(name, beat) != beatEvery {
			t.Fatalf("%s waits %v, and then %v", name, wait, UntilBeat(name, beat))
		}
		together[time.Duration(now.Add(wait).UnixNano())%beatEvery]++
	}
	for moment, count := range together {
		if len(together) != slots || count > 2*hosts/slots {
			t.Errorf("%d hosts beat at %v, which is one of %d moments", count, moment, len(together))
		}
	}
}
