package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/attr"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// Limit caps the jobs of some entity, or their total of one resource.
type Limit struct {
	Resource string           `cbor:"1,keyasint,omitempty"` // "" counts jobs
	Entity   byte             `cbor:"2,keyasint,omitempty"` // 'u', 'g', 'p', or 'o' for all together
	Name     string           `cbor:"3,keyasint,omitempty"` // "" for each entity that has no limit of its own
	Max      selectspec.Value `cbor:"4,keyasint,omitempty"`
}

// Limits is sorted by resource.
type Limits []Limit

// subject is a limit without its amount.
func (l Limit) subject() Limit {
	l.Max = selectspec.Value{}
	return l
}

func (l Limit) String() string {
	name := cmp.Or(l.Name, "PBS_GENERIC")
	if l.Entity == 'o' {
		name = "PBS_ALL"
	}
	return fmt.Sprintf("[%c:%s=%s]", l.Entity, name, l.Max)
}

// Binds reports whether one of the limits applies to the entity of that name.
func (ls Limits) Binds(limit Limit, name string) bool {
	if limit.Entity == 'o' || limit.Name != "" {
		return limit.Entity == 'o' || limit.Name == name
	}
	limit.Name = name
	return !slices.ContainsFunc(ls, func(other Limit) bool { return other.subject() == limit.subject() })
}

func parseLimits(setting attr.Setting, def selectspec.Definition) (Limits, error) {
	var limits Limits
	for item := range strings.SplitSeq(setting.Value, ",") {
		malformed := fmt.Errorf("%+.80q is not a limit; write [u:NAME=N], [g:NAME=N], [p:NAME=N] or [o:PBS_ALL=N]", item)
		inside, opened := strings.CutPrefix(strings.TrimSpace(item), "[")
		inside, closed := strings.CutSuffix(inside, "]")
		entity, rest, _ := strings.Cut(inside, ":")
		name, amount, hasAmount := strings.Cut(rest, "=")
		entity, name = strings.ToLower(strings.TrimSpace(entity)), selectspec.Unquote(name)
		known := len(entity) == 1 && strings.Contains("ugpo", entity) && (entity == "o") == strings.EqualFold(name, "PBS_ALL")
		if !opened || !closed || !known || name == "" || attr.CheckText(name) != nil || !hasAmount && setting.Op != attr.Remove {
			return nil, malformed
		}
		limit := Limit{Resource: def.Name, Entity: entity[0], Name: name}
		if entity == "o" || strings.EqualFold(name, "PBS_GENERIC") {
			limit.Name = ""
		}
		if hasAmount {
			var err error
			if limit.Max, err = def.Type.Parse(amount); err != nil {
				return nil, err
			}
		}
		limits = append(limits, limit)
	}
	return limits, nil
}

// limitField is the limits on a resource if keyed, and else those on the number of jobs.
func limitField[T any](at func(*T) *Limits, keyed bool) attr.Field[T] {
	return attr.Field[T]{
		Type: "limits", Keyed: keyed,
		Show: func(object *T, name string, out *attr.List) {
			var texts []string
			limits := *at(object)
			for i, limit := range limits {
				if keyed == (limit.Resource == "") {
					continue
				}
				texts = append(texts, limit.String())
				if i == len(limits)-1 || limits[i+1].Resource != limit.Resource {
					out.Add(name, limit.Resource, attr.Text, strings.Join(texts, ","))
					texts = nil
				}
			}
		},
		Set: func(object *T, setting attr.Setting, known selectspec.Catalogue) (err error) {
			def, all := selectspec.Definition{Type: selectspec.Long}, keyed && setting.Op == attr.Unset && setting.Key == ""
			if keyed && !all {
				if def, err = attr.FindResource(setting, known); err != nil {
					return err
				}
				if err := summed(&def); err != nil {
					return err
				}
			}
			var given, same, others Limits
			if setting.Op != attr.Unset {
				if given, err = parseLimits(setting, def); err != nil {
					return err
				}
			}
			for _, limit := range *at(object) {
				if all == (limit.Resource != def.Name) {
					same = append(same, limit)
				} else {
					others = append(others, limit)
				}
			}
			limits := append(others, attr.Edit(same, setting.Op, given, Limit.subject)...)
			slices.SortStableFunc(limits, func(a, b Limit) int { return strings.Compare(a.Resource, b.Resource) })
			*at(object) = limits
			return nil
		},
	}
}
