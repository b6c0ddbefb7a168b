package hooks

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestANewerEventIsRefused(t *testing.T) {
	event := fmt.Sprintf(`{"version": %d, "event": "queuejob"}`, Version+1)
	err := Serve(strings.NewReader(event), io.Discard, func(Input) Output {
		t.Error("the hook was asked")
		return Output{}
	})
	if err == nil || !strings.Contains(err.Error(), "protocol version") {
		t.Errorf("got %v", err)
	}
}
