package job

import (
	"slices"
	"strconv"
	"strings"

	"github.com/kerf-hpc/kerf/internal/attr"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// Speller rewrites what users type in one spelling, so that a hook's rule cannot be dodged by another.
// What does not parse stays as it is: a hook may replace it, and else it is refused afterwards.
type Speller struct {
	Server    string
	Resources selectspec.Catalogue
	// Queue and Label return the site's own name for a queue, and for the value of a label such as host. They may be nil.
	Queue func(typed string) string
	Label func(resource, typed string) string
}

// Settings returns a list of settings in their one spelling.
func (s Speller) Settings(typed []attr.Setting) []attr.Setting {
	settings := make([]attr.Setting, len(typed))
	for i, setting := range typed {
		settings[i] = s.Setting(setting)
	}
	return settings
}

// Setting returns a setting in its one spelling.
func (s Speller) Setting(typed attr.Setting) attr.Setting {
	def, setting, err := Attributes.Resolve(typed)
	if err != nil || def.Set == nil {
		return typed
	}
	setting.Name = def.Name
	if setting.Op == attr.Unset {
		setting.Value = ""
	}
	switch def.Name {
	case "Resource_List":
		setting.Key, setting.Value = s.resource(setting.Key, setting.Value)
	case "queue":
		setting.Value = s.queues(setting.Value)
	case "Rerunable":
		if rerunable, err := selectspec.ParseBool(setting.Value); err == nil {
			setting.Value = map[bool]string{true: "y", false: "n"}[rerunable]
		}
	case "Priority", "max_run_subjobs", "Execution_Time":
		if n, err := strconv.ParseInt(strings.TrimSpace(setting.Value), 10, 64); err == nil {
			setting.Value = strconv.FormatInt(n, 10)
		}
	case "Hold_Types", "Join_Path", "Keep_Files", "Mail_Points", "Remove_Files", "sandbox", "block", "warn":
		setting.Value = asShown(def, setting)
	}
	return setting
}

// asShown returns a setting's value as qstat would show it.
func asShown(def *attr.Def[Job], setting attr.Setting) string {
	blank := &Job{Spec: &Spec{}}
	if setting.Op == attr.Unset || def.Set(blank, setting, nil) != nil {
		return setting.Value
	}
	var shown attr.List
	def.Show(blank, def.Name, &shown)
	if len(shown) == 0 {
		return setting.Value
	}
	return shown[0].Text
}

func (s Speller) queues(typed string) string {
	names, err := ParseQueues(typed, s.Server)
	if err != nil {
		return typed
	}
	var queues []string
	for _, name := range names {
		if s.Queue != nil {
			name = s.Queue(name)
		}
		if !slices.Contains(queues, name) {
			queues = append(queues, name)
		}
	}
	return strings.Join(queues, ",")
}

func (s Speller) resource(name, typed string) (string, string) {
	def, err := s.Resources.Find(name)
	if err != nil {
		return name, typed
	}
	switch def.Name {
	case "select":
		return def.Name, s.selectText(selectspec.Unquote(typed))
	case "place":
		return def.Name, s.placeText(selectspec.Unquote(typed))
	}
	value, err := def.Type.Parse(typed)
	if err != nil {
		return def.Name, typed
	}
	return def.Name, s.label(def.Name, value).String()
}

func (s Speller) label(resource string, value selectspec.Value) selectspec.Value {
	if s.Label != nil && value.Text != "" {
		value.Text = s.Label(resource, value.Text)
	}
	return value
}

// Chunks returns a select with the site's own names for its labels.
func (s Speller) Chunks(chunks selectspec.Select) selectspec.Select {
	spelt := slices.Clone(chunks)
	for i, term := range chunks {
		spelt[i].Resources = slices.Clone(term.Resources)
		for at, resource := range term.Resources {
			spelt[i].Resources[at].Value = s.label(resource.Name, resource.Value)
		}
	}
	return spelt
}

// selectText keeps a select that only leaves out counts of 1, as PBS does.
func (s Speller) selectText(typed string) string {
	chunks, err := selectspec.Parse(typed, s.Resources)
	if err != nil {
		return typed
	}
	full := s.Chunks(chunks).String()
	same := func(typed, full string) bool { return typed == full || "1:"+typed == full }
	if slices.EqualFunc(strings.Split(typed, "+"), strings.Split(full, "+"), same) {
		return typed
	}
	return full
}

// placeText keeps the order of a place's parts, as PBS does.
func (s Speller) placeText(typed string) string {
	place, err := selectspec.ParsePlace(typed, s.Resources)
	if err != nil {
		return typed
	}
	full := place.String()
	parts := strings.Split(full, ":")
	if slices.ContainsFunc(strings.Split(typed, ":"), func(part string) bool { return !slices.Contains(parts, part) }) {
		return full
	}
	return typed
}
