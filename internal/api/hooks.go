package api

import "github.com/kerf-hpc/kerf/internal/attr"

// What a MOM asks for the hooks that it runs.
const (
	// HookLookup is ListObjects, with the rights of any user.
	HookLookup Op[ObjectQuery, ObjectPage] = "hook-lookup"
	// HookLabel sets resources_available of the host that asks.
	HookLabel Op[[]attr.Setting, None] = "hook-label"
)
