package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/attr"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// Account is an allocation that jobs name with -A.
type Account struct {
	Name   string               `cbor:"1,keyasint,omitempty"`
	Users  Members              `cbor:"2,keyasint,omitempty"`
	Budget selectspec.Resources `cbor:"3,keyasint,omitempty"` // each amount times seconds, as a duration
	Shares int64                `cbor:"4,keyasint,omitempty"`
}

// Project is a name that jobs give with -P, and that limits count by.
type Project struct {
	Name  string  `cbor:"1,keyasint,omitempty"`
	Users Members `cbor:"2,keyasint,omitempty"`
}

// Members are the users of an account or a project.
type Members []string

// Admits reports whether a user is named, or nobody is.
func (m Members) Admits(user string) bool { return len(m) == 0 || slices.Contains(m, user) }

// User is one user's settings. A user needs none.
type User struct {
	Name    string `cbor:"1,keyasint,omitempty"`
	Shares  int64  `cbor:"2,keyasint,omitempty"`
	Account string `cbor:"3,keyasint,omitempty" since:"2"`
	Project string `cbor:"4,keyasint,omitempty" since:"2"`
}

const maxShares = 1_000_000

var errNotCounted = errors.New("a budget is for a resource that is counted, such as ngpus or ncpus")

// AccountAttributes is what "set account" takes.
var AccountAttributes = attr.Table[Account]{
	{Name: "users", Access: attr.Manager, Help: "Its members, whose jobs are charged to it by default. If unset, everyone may name it with -A.",
		Field: attr.Strings(func(a *Account) *[]string { return (*[]string)(&a.Users) }, nil)},
	{Name: "budget", Access: attr.Manager, Help: "What it may spend: budget.ngpus = 1000:00:00, or 1000h, is 1,000 GPU-hours.",
		Field: withUnit(attr.Resources(func(a *Account) *selectspec.Resources { return &a.Budget }, countedOverTime))},
	{Name: "shares", Access: attr.Manager, Help: "Its part of the cluster in fairshare; 1 if unset.",
		Field: attr.Int(func(a *Account) *int64 { return &a.Shares }, 1, maxShares)},
}

// ProjectAttributes is what "set project" takes.
var ProjectAttributes = attr.Table[Project]{
	{Name: "users", Access: attr.Manager, Help: "Whose jobs may count to it, and do unless they name another. If unset, everyone's may, with -P.",
		Field: attr.Strings(func(p *Project) *[]string { return (*[]string)(&p.Users) }, nil)},
}

// UserAttributes is what "set user" takes.
var UserAttributes = attr.Table[User]{
	{Name: "shares", Access: attr.Manager, Help: "The user's part in fairshare; 1 if unset.",
		Field: attr.Int(func(u *User) *int64 { return &u.Shares }, 1, maxShares)},
	{Name: "default_account", Access: attr.Manager, Help: "The account of the user's jobs that have no -A.",
		Field: attr.String(func(u *User) *string { return &u.Account })},
	{Name: "default_project", Access: attr.Manager, Help: "The project of the user's jobs that have no -P.",
		Field: attr.String(func(u *User) *string { return &u.Project })},
}

func countedOverTime(def *selectspec.Definition) error {
	if def.Type != selectspec.Long {
		return errNotCounted
	}
	def.Type = selectspec.Time
	return consumable(def)
}

// withUnit refuses a budget such as 1000 or 1000:00, which would be seconds or minutes where hours are meant.
func withUnit(field attr.Field[Account]) attr.Field[Account] {
	set := field.Set
	field.Set = func(account *Account, setting attr.Setting, known selectspec.Catalogue) error {
		typed := selectspec.Unquote(setting.Value)
		amount, err := selectspec.ParseDuration(typed)
		hasUnit := strings.Count(typed, ":") >= 2 || strings.ContainsAny(strings.ToLower(typed), "dhms")
		if setting.Op != attr.Unset && err == nil && amount > 0 && !hasUnit {
			hours, _, _ := strings.Cut(strings.Replace(typed, ".", ":", 1), ":")
			return fmt.Errorf("%s has no unit; for %s hours write %[2]s:00:00", typed, hours)
		}
		return set(account, setting, known)
	}
	return field
}
