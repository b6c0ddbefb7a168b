package server

import "github.com/kerf-hpc/kerf/server/internal/state"

// SpellOut lets a trial of a hook show it a request as a server would.
var SpellOut = state.SpellOut
