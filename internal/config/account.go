package config

import (
	"errors"

	"github.com/kerf-hpc/kerf/internal/attr"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// Account is an allocation that jobs name with -A.
type Account struct {
	Name   string               `cbor:"1,keyasint,omitempty"`
	Users  []string             `cbor:"2,keyasint,omitempty"`
	Budget selectspec.Resources `cbor:"3,keyasint,omitempty"` // each amount times seconds, as a duration
	Shares int64                `cbor:"4,keyasint,omitempty"`
}

// User is one user's settings. A user needs none.
type User struct {
	Name   string `cbor:"1,keyasint,omitempty"`
	Shares int64  `cbor:"2,keyasint,omitempty"`
}

const maxShares = 1_000_000

var errNotCounted = errors.New("a budget is for a resource that is counted, such as ngpus or ncpus")

// AccountAttributes is what "set account" takes.
var AccountAttributes = attr.Table[Account]{
	{Name: "users", Access: attr.Manager, Help: "Who may charge it. Everyone if unset.",
		Field: attr.Strings(func(a *Account) *[]string { return &a.Users }, nil)},
	{Name: "budget", Access: attr.Manager, Help: "What it may spend: budget.ngpus = 1000:00:00 is 1,000 GPU-hours.",
		Field: attr.Resources(func(a *Account) *selectspec.Resources { return &a.Budget }, countedOverTime)},
	{Name: "shares", Access: attr.Manager, Help: "Its part of the cluster in fairshare; 1 if unset.",
		Field: attr.Int(func(a *Account) *int64 { return &a.Shares }, 1, maxShares)},
}

// UserAttributes is what "set user" takes.
var UserAttributes = attr.Table[User]{
	{Name: "shares", Access: attr.Manager, Help: "The user's part in fairshare; 1 if unset.",
		Field: attr.Int(func(u *User) *int64 { return &u.Shares }, 1, maxShares)},
}

func countedOverTime(def *selectspec.Definition) error {
	if def.Type != selectspec.Long {
		return errNotCounted
	}
	def.Type = selectspec.Time
	return consumable(def)
}
