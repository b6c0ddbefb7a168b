package state

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

// label is a value of a resource in lower case, as hosts are matched.
type label struct{ resource, value string }

func (s *State) speller() job.Speller {
	return job.Speller{Server: s.name, Resources: s.config.Catalogue, Queue: s.spellQueue, Label: s.spellLabel}
}

// spellQueue takes the server off a queue's name, since a reservation's may be given as its id.
func (s *State) spellQueue(typed string) string {
	if s.config.Queues[typed] != nil {
		return typed
	}
	for at, c := range typed {
		if c != '.' {
			continue
		}
		if name := typed[:at]; s.config.Queues[name] != nil && (job.Ref{Server: typed[at+1:]}).IsOn(s.name) {
			return name
		}
	}
	return typed
}

func (s *State) spellLabel(resource, typed string) string {
	separator := ","
	switch resource {
	case "host", "vnode":
		return s.spellNode(typed)
	case "gpu_model":
		separator = "|"
	}
	if def, _ := s.config.Catalogue.Find(resource); !def.PerChunk || len(typed) > mostLabelBytes { // admission refuses one so long
		return typed
	}
	var values []string
	for value := range strings.SplitSeq(typed, separator) {
		value = strings.TrimSpace(value)
		value = cmp.Or(s.labels[label{resource, strings.ToLower(value)}], value)
		if value != "" && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return cmp.Or(s.labels[label{resource, strings.ToLower(typed)}], strings.Join(values, separator), typed)
}

// spellNode returns the name under which a host or a vnode is known, or else what was typed.
func (s *State) spellNode(typed string) string {
	h, index, err := s.Locate(typed)
	switch {
	case err != nil:
		return typed
	case index == momapi.WholeHost:
		return h.Hardware.Name
	}
	return h.Hardware.Vnodes[index].Name
}

func (s *State) spellHosts(typed []string) []string {
	names := slices.Clone(s.NodeNames(typed))
	for i, name := range names {
		names[i] = s.spellNode(name)
	}
	return names
}

// learnLabels notes how a host spells its labels.
func (s *State) learnLabels(h *Host) {
	learn := func(resource, value string) { s.labels[label{resource, strings.ToLower(value)}] = value }
	learn("arch", "linux")
	for _, v := range h.Hardware.Vnodes {
		if v.GPU != nil {
			learn("gpu_model", v.GPU.Model)
		}
	}
	for _, resource := range h.Node.Resources {
		learn(resource.Name, resource.Value.Text)
		for value := range strings.SplitSeq(resource.Value.Text, ",") {
			learn(resource.Name, strings.TrimSpace(value))
		}
	}
}

// SpellOut returns a job's settings as the hooks of a site with these hosts, resources and queues would see them.
func SpellOut(server string, hosts []vnode.Host, resources selectspec.Catalogue, queues map[string]*config.Queue, typed []attr.Setting) []attr.Setting {
	site := Objects{Queues: queues, Resources: map[string]*selectspec.Definition{}}
	for _, def := range resources[len(selectspec.Builtin()):] {
		site.Resources[def.Name] = &def
	}
	s := New()
	s.emit(Event{Founded: server})
	s.emit(Event{Objects: &site})
	for _, hardware := range hosts {
		s.putHost(0, Host{Hardware: hardware})
	}
	p := Submitting(&api.Submission{Settings: typed})
	s.Parse(Caller{}, p)
	return p.spelledOut()
}
