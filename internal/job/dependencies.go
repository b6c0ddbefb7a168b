package job

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/wire"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// Dependency waits for something to happen to another job.
type Dependency struct {
	Kind  string `cbor:"1,keyasint,omitempty"` // after, afterok, afternotok, afterany, on or runone
	Job   ID     `cbor:"2,keyasint,omitempty"`
	Count int32  `cbor:"3,keyasint,omitempty"` // of "on": the jobs that are yet to name this one with a "before" kind
	// Group numbers the jobs of which only one may run, and Job is then just one of them.
	// In format 1 it is 0, and each of those jobs names every other.
	Group uint64 `cbor:"4,keyasint,omitempty" since:"2"`
}

// Dependencies is a list in the order in which it was typed. Its methods never change it.
// It is kept in pages, so that the end of one parent among thousands copies little.
type Dependencies []dependencyPage

type dependencyPage struct {
	list        []Dependency
	first, last uint64 // the least and the greatest number of a job in it
}

const dependenciesPerPage = 128

// MaxDependencies is the most jobs that one may wait for, and the most that may be in one runone group.
const MaxDependencies = 20_000

var errTooManyDependencies = errors.New("a job depends on at most 20,000 others; make those an array, and name that")

// DependenciesOf returns a list, which it keeps.
func DependenciesOf(list ...Dependency) Dependencies {
	var pages Dependencies
	for part := range slices.Chunk(list, dependenciesPerPage) {
		page := dependencyPage{list: part, first: math.MaxUint64}
		for _, d := range part {
			page.first, page.last = min(page.first, d.Job.Seq), max(page.last, d.Job.Seq)
		}
		pages = append(pages, page)
	}
	return pages
}

func (p dependencyPage) mayName(id ID) bool { return p.first <= id.Seq && id.Seq <= p.last }

// Len returns the number of dependencies.
func (ds Dependencies) Len() int {
	count := 0
	for _, page := range ds {
		count += len(page.list)
	}
	return count
}

// All yields each dependency.
func (ds Dependencies) All(yield func(Dependency) bool) {
	for _, page := range ds {
		for _, d := range page.list {
			if !yield(d) {
				return
			}
		}
	}
}

// On returns those that name a job. Those of the kind "on" name the zero ID.
func (ds Dependencies) On(id ID) (found []Dependency) {
	for _, page := range ds {
		if !page.mayName(id) {
			continue
		}
		for i := range page.list {
			if page.list[i].Job == id {
				found = append(found, page.list[i])
			}
		}
	}
	return found
}

// Replace returns the list with others, or none, in the place of one dependency.
func (ds Dependencies) Replace(old Dependency, others ...Dependency) Dependencies {
	for at, page := range ds {
		if !page.mayName(old.Job) {
			continue
		}
		if i := slices.Index(page.list, old); i >= 0 {
			return slices.Concat(ds[:at], DependenciesOf(slices.Concat(page.list[:i], others, page.list[i+1:])...), ds[at+1:])
		}
	}
	return ds
}

// With returns the list with one more at its end.
func (ds Dependencies) With(d Dependency) Dependencies {
	if len(ds) == 0 {
		return DependenciesOf(d)
	}
	last := len(ds) - 1
	return slices.Concat(ds[:last], DependenciesOf(append(slices.Clip(ds[last].list), d)...))
}

// MarshalCBOR implements cbor.Marshaler.
func (ds Dependencies) MarshalCBOR() ([]byte, error) { return wire.Encode(slices.Collect(ds.All)), nil }

// UnmarshalCBOR implements cbor.Unmarshaler.
func (ds *Dependencies) UnmarshalCBOR(data []byte) error {
	var list []Dependency
	err := wire.Decode(data, &list)
	*ds = DependenciesOf(list...)
	return err
}

// Blocked reports whether the job waits for another.
func (j *Job) Blocked() bool {
	for dependency := range j.Depend.All {
		if dependency.Kind != "runone" {
			return true
		}
	}
	return false
}

func showDepend(j *Job, name string, out *attr.List) {
	var text strings.Builder
	kind := ""
	for dependency := range j.Depend.All {
		if dependency.Kind != kind {
			kind = dependency.Kind
			text.WriteString("," + kind)
		}
		if dependency.Kind == "on" {
			fmt.Fprintf(&text, ":%d", dependency.Count)
		} else {
			text.WriteString(":" + dependency.Job.On(j.Spec.Server))
		}
	}
	out.AddText(name, strings.TrimPrefix(text.String(), ","))
}

var dependencyKinds = []string{
	"after", "afterok", "afternotok", "afterany", "before", "beforeok", "beforenotok", "beforeany", "on", "runone",
}

func setDepend(j *Job, setting attr.Setting, _ selectspec.Catalogue) error {
	j.Depend = nil
	if setting.Op == attr.Unset || setting.Value == "" {
		return nil
	}
	var list []Dependency
	named := 0
	for clause := range strings.SplitSeq(selectspec.Unquote(setting.Value), ",") {
		name, operands, _ := strings.Cut(clause, ":")
		// Torque has afterokarray and its like for arrays.
		kind, err := attr.Choose(strings.TrimSuffix(name, "array"), dependencyKinds)
		if err != nil {
			return err
		}
		for operand := range strings.SplitSeq(operands, ":") {
			dependency, err := parseDependency(kind, operand, j.Spec.Server)
			if err != nil {
				return err
			}
			list = append(list, dependency)
			named += max(1, int(dependency.Count))
			if named > MaxDependencies {
				return errTooManyDependencies
			}
		}
	}
	j.Depend = DependenciesOf(list...)
	return nil
}

func parseDependency(kind, operand, server string) (Dependency, error) {
	if kind == "on" {
		count, err := strconv.ParseUint(operand, 10, 31)
		if err != nil || count == 0 {
			return Dependency{}, errors.New("on takes a count of 1 or more, as in on:2")
		}
		return Dependency{Kind: kind, Count: int32(count)}, nil
	}
	ref, err := ParseRef(operand)
	switch {
	case err != nil:
		return Dependency{}, fmt.Errorf("%+.80q is not a job id; write %s:ID[:ID]", operand, kind)
	case ref.Indices != nil:
		return Dependency{}, fmt.Errorf("a job cannot depend on part of an array; name all of it, as %s", ref.ID)
	case !ref.IsOn(server):
		return Dependency{}, fmt.Errorf("%+.80q is not a job of this server, %s", operand, server)
	}
	return Dependency{Kind: kind, Job: ref.ID}, nil
}
