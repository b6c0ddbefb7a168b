package journal

import (
	"testing"

	"github.com/kerf-hpc/kerf/server/internal/broker"
)

func TestCommonFormat(t *testing.T) {
	for name, test := range map[string]struct {
		servers []string
		heard   map[string]int
		want    int
	}{
		"alone":                   {nil, nil, 3},
		"nobody is heard":         {[]string{"a", "b", "c"}, nil, 1},
		"one is not heard":        {[]string{"a", "b", "c"}, map[string]int{"b": 3}, 1},
		"one names no format":     {[]string{"a", "b", "c"}, map[string]int{"b": 3, "c": 0}, 1},
		"one is older":            {[]string{"a", "b", "c"}, map[string]int{"b": 3, "c": 2}, 2},
		"the others are newer":    {[]string{"a", "b", "c"}, map[string]int{"b": 4, "c": 4}, 3},
		"a seat is free":          {[]string{"a", "b", ""}, map[string]int{"b": 3}, 3},
		"a seat has a new server": {[]string{"a", "b", "d"}, map[string]int{"b": 3, "c": 3}, 1},
	} {
		j := &Journal{Options: Options{Format: 3}, mode: mode{Cluster: broker.Cluster{Servers: test.servers}}}
		if got := (leader{j: j, formats: &formats{heard: test.heard}}).CommonFormat(); got != test.want {
			t.Errorf("%s: got format %d, want %d", name, got, test.want)
		}
	}
}
