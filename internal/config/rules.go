// Package config is what admins set with qmgr: the objects, and the tables of their attributes.
// An object is never changed once it is shared: a change makes a copy.
package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/hostname"
	"github.com/kerf-hpc/kerf/internal/username"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// Rules are the settings that the server and each queue have alike.
type Rules struct {
	Users        ACL                  `cbor:"1,keyasint,omitempty"`
	Groups       ACL                  `cbor:"2,keyasint,omitempty"`
	Hosts        ACL                  `cbor:"3,keyasint,omitempty"`
	Max          selectspec.Resources `cbor:"4,keyasint,omitempty"`
	Min          selectspec.Resources `cbor:"5,keyasint,omitempty"`
	Default      selectspec.Resources `cbor:"6,keyasint,omitempty"`
	DefaultChunk selectspec.Resources `cbor:"7,keyasint,omitempty"`
	Available    selectspec.Resources `cbor:"8,keyasint,omitempty"`
	MaxRun       Limits               `cbor:"9,keyasint,omitempty"`
	MaxQueued    Limits               `cbor:"10,keyasint,omitempty"`
}

// ACL is a list of who may submit.
type ACL struct {
	Enabled bool     `cbor:"1,keyasint,omitempty"`
	Entries []string `cbor:"2,keyasint,omitempty"`
}

// Allows reports whether the list is off, or lets one of the names in.
func (a ACL) Allows(host string, names ...string) bool {
	return !a.Enabled || slices.ContainsFunc(names, func(name string) bool { return Matches(a.Entries, name, host) })
}

// Matches reports whether the first of the entries that fits name on host lets it in.
// An entry is [+|-]NAME[@HOST]; "-" keeps out, and either part may begin with "*".
func Matches(entries []string, name, host string) bool {
	return admits(entries, func(entry string) bool { return username.Fits(entry, name, host) })
}

// AllowsHost is Allows for a list of hosts.
func (a ACL) AllowsHost(host string) bool {
	return !a.Enabled || admits(a.Entries, func(entry string) bool { return entry == "" || hostname.Fits(entry, host) })
}

func admits(entries []string, applies func(entry string) bool) bool {
	at := slices.IndexFunc(entries, func(entry string) bool { return applies(strings.TrimLeft(entry, "+-")) })
	return at >= 0 && !strings.HasPrefix(entries[at], "-")
}

// aclOf declares a list and its switch.
func aclOf[T any](kind string, at func(*T) *ACL, help string) attr.Table[T] {
	return attr.Table[T]{
		{Name: "acl_" + kind + "_enable", Access: attr.Manager, Help: "Turns acl_" + kind + "s on.",
			Field: attr.Flag(func(t *T) *bool { return &at(t).Enabled })},
		{Name: "acl_" + kind + "s", Access: attr.Manager, Help: help,
			Field: attr.Strings(func(t *T) *[]string { return &at(t).Entries }, nil)},
	}
}

func rulesOf[T any](of func(*T) *Rules) attr.Table[T] {
	acl := func(kind string, at func(*Rules) *ACL, help string) attr.Table[T] {
		return aclOf(kind, func(t *T) *ACL { return at(of(t)) }, help)
	}
	resources := func(name string, at func(*Rules) *selectspec.Resources, check func(*selectspec.Definition) error, help string) attr.Def[T] {
		return attr.Def[T]{Name: name, Access: attr.Operator, Help: help,
			Field: attr.Resources(func(t *T) *selectspec.Resources { return at(of(t)) }, check)}
	}
	maxRun, maxQueued := func(t *T) *Limits { return &of(t).MaxRun }, func(t *T) *Limits { return &of(t).MaxQueued }
	return slices.Concat(
		acl("user", func(r *Rules) *ACL { return &r.Users }, "Who may submit, as [+|-]USER[@HOST]. The first entry that fits decides."),
		acl("group", func(r *Rules) *ACL { return &r.Groups }, "The groups whose members may submit."),
		acl("host", func(r *Rules) *ACL { return &r.Hosts }, "The hosts from which jobs may come. An entry may begin with *."),
		attr.Table[T]{
			resources("resources_max", func(r *Rules) *selectspec.Resources { return &r.Max }, numeric,
				"The most that one job may hold. The greatest walltime is also its default."),
			resources("resources_min", func(r *Rules) *selectspec.Resources { return &r.Min }, numeric,
				"The least that one job may hold. A job that names no GPU asks for 0."),
			resources("resources_default", func(r *Rules) *selectspec.Resources { return &r.Default }, defaultable,
				"What a job gets if it does not say. A chunk's resource applies only to jobs with no select."),
			resources("default_chunk", func(r *Rules) *selectspec.Resources { return &r.DefaultChunk }, perChunk,
				"What a chunk gets if it does not say. The server's ncpus = 1 is only for chunks without GPUs."),
			resources("resources_available", func(r *Rules) *selectspec.Resources { return &r.Available }, consumable,
				"How much all running jobs may hold together, such as licences."),
			{Name: "max_run", Access: attr.Operator, Field: limitField(maxRun, false),
				Help: "The most running jobs, as [u:NAME=N], with g for a group, p for a project, " +
					"PBS_GENERIC for each one not named, and [o:PBS_ALL=N] for all."},
			{Name: "max_run_res", Access: attr.Operator, Field: limitField(maxRun, true),
				Help: "The most of a resource that running jobs hold, written as max_run."},
			{Name: "max_queued", Access: attr.Operator, Field: limitField(maxQueued, false),
				Help: "The most unfinished jobs, written as max_run. Each element of an array counts."},
			{Name: "max_queued_res", Access: attr.Operator, Field: limitField(maxQueued, true),
				Help: "The most of a resource that unfinished jobs hold or will hold, written as max_run."},
		})
}

func numeric(def *selectspec.Definition) error {
	if !def.Type.Numeric() {
		return fmt.Errorf("%s is a %s, not an amount", def.Name, def.Type)
	}
	return nil
}

// summed refuses a resource of which a job has no total.
func summed(def *selectspec.Definition) error {
	if def.PerChunk && !def.AddsUp() {
		return fmt.Errorf("%s does not add up over a job's chunks; bound it with resources_max", def.Name)
	}
	return numeric(def)
}

func consumable(def *selectspec.Definition) error {
	if !def.Consumable {
		return fmt.Errorf("jobs do not use up %s; a resource is counted if its flag has q or n", def.Name)
	}
	return nil
}

func perChunk(def *selectspec.Definition) error {
	if !def.PerChunk {
		return fmt.Errorf("%s is for a whole job, not for a chunk or a host", def.Name)
	}
	return nil
}

func defaultable(def *selectspec.Definition) error {
	if def.Name == "nodes" || def.Name == "procs" || def.Name == "nodect" {
		return errors.New("set resources_default.select or default_chunk in its place")
	}
	return nil
}

func coresOrMemory(def *selectspec.Definition) error {
	if def.Name != "ncpus" && def.Name != "mem" {
		return errors.New("only ncpus and mem can be kept for a GPU")
	}
	return nil
}
