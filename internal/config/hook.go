package config

import (
	"errors"
	"strings"

	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/momapi"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// Hook is a site's program, with its settings.
type Hook = momapi.Hook

// HookAttributes is what "set hook" takes.
var HookAttributes = attr.Table[Hook]{
	{Name: "event", Access: attr.Manager, Help: "The events at which it runs.",
		Field: attr.Strings(func(h *Hook) *[]string { return &h.Events }, func(event string) (string, error) { return strings.ToLower(event), nil })},
	{Name: "enabled", Access: attr.Manager, Default: "True", Help: "Whether it runs.",
		Field: attr.Bool(func(h *Hook) *bool { return &h.Enabled })},
	{Name: "order", Access: attr.Manager, Default: "1", Help: "Hooks of one event run from the lowest order up, then by name.",
		Field: attr.Int(func(h *Hook) *int64 { return &h.Order }, 1, 1000)},
	{Name: "alarm", Access: attr.Manager, Default: "30", Help: "Seconds after which it is killed, and its request rejected.",
		Field: attr.Int(func(h *Hook) *int64 { return &h.Alarm }, 1, 24*3600)},
	{Name: "freq", Access: attr.Manager, Default: "120", Help: "Seconds between runs of a periodic hook.",
		Field: attr.Int(func(h *Hook) *int64 { return &h.Freq }, 1, 366*24*3600)},
	{Name: "fail_action", Access: attr.Manager, Default: "none", Help: "offline_vnodes takes the host out of service when the hook crashes or hangs.",
		Field: attr.Choice(func(h *Hook) *string { return &h.FailAction }, "none", "offline_vnodes")},
	{Name: "user", Access: attr.Manager, Help: "Only pbsadmin: a hook runs as the daemon's user.", Field: attr.Field[Hook]{Type: "pbsadmin", Set: setHookUser}},
}

// setHookUser keeps a hook that was written to run as a job's owner from running as root.
func setHookUser(_ *Hook, setting attr.Setting, _ selectspec.Catalogue) error {
	if setting.Op != attr.Unset && !strings.EqualFold(setting.Value, "pbsadmin") {
		return errors.New("hooks run as the daemon's user; have the hook call runuser for what the job's owner should do")
	}
	return nil
}
