// Package jobopts turns the options that qsub and qalter share into settings of job attributes.
// It settles what depends on the caller, such as paths and times. The server checks the values.
package jobopts

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// ResourceList is the attribute that -l sets.
const ResourceList = "Resource_List"

// Flags returns -W, and an option for each job attribute that has one and is not among the exceptions.
func Flags(except ...string) []cli.Flag {
	var flags []cli.Flag
	var others []string
	for _, def := range job.Attributes {
		switch {
		case def.Flag == "" && def.Set != nil:
			others = append(others, def.Name)
		case def.Flag != "" && !slices.Contains(except, def.Flag):
			flags = append(flags, cmdline.Values(def.Flag, def.Help))
		}
	}
	return append(flags, cmdline.Values("W", "other attributes, as `NAME=VALUE`[,...]: "+strings.Join(others, ", ")))
}

// Settings returns what one option sets, which is nothing for an option that is no attribute's.
func Settings(option cmdline.Option) (settings []attr.Setting, err error) {
	switch option.Name {
	case "l":
		settings, err = Resources(option.Value)
	case "W":
		settings, err = assignments(option.Value)
		for i, setting := range settings {
			settings[i].Name, settings[i].Key, _ = strings.Cut(setting.Name, ".")
		}
	default:
		for i := range job.Attributes {
			if def := &job.Attributes[i]; def.Flag == option.Name {
				settings = []attr.Setting{{Name: def.Name, Value: option.Value}}
			}
		}
	}
	for i := 0; err == nil && i < len(settings); i++ {
		err = localize(&settings[i])
	}
	if err != nil {
		return nil, fmt.Errorf("illegal -%s value: %w", option.Name, err)
	}
	return settings, nil
}

// Resources reads the value of -l. A name alone, as in "-l wd", switches on one of a site's boolean resources.
func Resources(text string) ([]attr.Setting, error) {
	if text != "" && !strings.ContainsAny(text, "=,: ") {
		if _, notBuiltin := selectspec.Builtin().Find(text); notBuiltin != nil {
			text += "=True"
		}
	}
	settings, err := assignments(text)
	for i, setting := range settings {
		settings[i].Name, settings[i].Key = ResourceList, setting.Name
	}
	return settings, err
}

// Merge returns settings with later ones added, each in place of any for the same attribute.
func Merge(settings []attr.Setting, later ...attr.Setting) []attr.Setting {
	for _, setting := range later {
		if at := Index(settings, setting); at >= 0 {
			settings[at] = setting
		} else {
			settings = append(settings, setting)
		}
	}
	return settings
}

// Index returns the position of the setting for the same attribute as like, or -1.
func Index(settings []attr.Setting, like attr.Setting) int {
	return slices.IndexFunc(settings, func(s attr.Setting) bool {
		return strings.EqualFold(s.Name, like.Name) && strings.EqualFold(s.Key, like.Key)
	})
}

// Value returns what an attribute is set to, or "".
func Value(settings []attr.Setting, name string) string {
	if at := Index(settings, attr.Setting{Name: name}); at >= 0 {
		return settings[at].Value
	}
	return ""
}

// Add is Merge for options that were given together. Their dependencies add up, so that the job waits for them all.
func Add(settings []attr.Setting, setting attr.Setting) []attr.Setting {
	if earlier := Value(settings, "depend"); strings.EqualFold(setting.Name, "depend") && earlier != "" && earlier != setting.Value {
		setting.Value = strings.TrimSuffix(earlier+","+setting.Value, ",")
	}
	return Merge(settings, setting)
}

func localize(setting *attr.Setting) (err error) {
	switch strings.ToLower(setting.Name) {
	case "job_name":
		setting.Value = strings.TrimPrefix(setting.Value, "=") // PSI/J writes -N=name
	case "output_path", "error_path":
		setting.Value, err = outputPath(setting.Value)
	case "execution_time":
		var at time.Time
		at, err = cmdline.ParseTime(setting.Value, time.Now())
		setting.Value = strconv.FormatInt(at.Unix(), 10)
	}
	return err
}
