package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/hookrun"
)

// mostHookBytes keeps all hooks within the one message that carries them to a host.
const mostHookBytes = 16 << 20

func newHook(name string) *config.Hook {
	hook := &config.Hook{Name: name}
	config.HookAttributes.Reset(hook)
	return hook
}

func (e *edit) editHooks() (err error) {
	if e.change.Hooks, err = editAll(e, e.state.config.Hooks, config.HookAttributes, newHook); err != nil {
		return err
	}
	for name, hook := range e.change.Hooks {
		if hook == nil {
			continue
		}
		if e.Verb == api.Import {
			*hook = Imported(*hook, e.Directive)
		}
		if err := hookrun.CheckSettings(*hook); err != nil {
			return about(name, api.Errorf(api.BadValue, "%v", err))
		}
	}
	size := 0
	for _, hook := range merged(e.state.config.Hooks, e.change.Hooks) {
		size += len(hook.Source) + len(hook.Config)
	}
	if size > mostHookBytes {
		return api.Errorf(api.BadValue, "all hooks together may hold %d MiB; keep large files on the hosts", mostHookBytes>>20)
	}
	return nil
}

// Imported returns a hook with the program or configuration that a directive brings.
func Imported(hook config.Hook, directive api.Directive) config.Hook {
	if directive.ContentType == hookrun.Config {
		hook.Config = directive.Content
	} else {
		hook.ContentType, hook.Source = directive.ContentType, directive.Content
	}
	return hook
}

func (c *Config) export(directive api.Directive) (api.Managed, error) {
	if directive.Object != api.Hook || len(directive.Names) != 1 {
		return api.Managed{}, api.Errorf(api.InvalidRequest, "Invalid request: export takes one hook")
	}
	switch hook := c.Hooks[directive.Names[0]]; {
	case hook == nil:
		return api.Managed{}, unknownObject(api.Hook, directive.Names[0], slices.Sorted(maps.Keys(c.Hooks)))
	case directive.ContentType == hookrun.Config:
		return api.Managed{Content: hook.Config}, nil
	case directive.ContentType == hook.ContentType:
		return api.Managed{Content: hook.Source}, nil
	default:
		return api.Managed{}, about(hook.Name, api.Errorf(api.BadValue, "its program is %s, not %.80s", cmp.Or(hook.ContentType, "missing"), directive.ContentType))
	}
}
