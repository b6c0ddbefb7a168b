package manual

import (
	"strings"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/layout"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// offer is what a shell can complete a word with.
type offer struct {
	Files bool
	// Lister prints words, one to a line. It is a pipeline that bash, zsh and fish all read alike.
	Lister string
	// Unfinished words end in "=", and get no space after them.
	Unfinished bool
}

// asking is a lister that needs the server. Commands wait for one that is away, and a prompt must not.
func asking(command, filter string) offer {
	return offer{Lister: "timeout 1 " + command + " 2>/dev/null" + filter}
}

var (
	ownJobs = asking(`qselect -u "$USER"`, "")
	queues  = asking("qstat -Qf", " | sed -n 's/^Queue: //p'")
	hosts   = asking("pbsnodes -a", " | grep '^[^ ]'")
)

func words(list ...string) offer { return offer{Lister: `printf '%s\n' ` + strings.Join(list, " ")} }

func assignments(names []string) offer {
	all := words(strings.Join(names, "= ") + "=")
	all.Unfinished = true
	return all
}

func (c *command) offerFor(o option) offer {
	setsJob := c.Name() == "qsub" || c.Name() == "qalter"
	switch name := o.Names[0]; {
	case name == "-q" && setsJob:
		return queues
	case name == "-l" && setsJob:
		var names []string
		for _, def := range selectspec.Builtin() {
			if !def.PerChunk && def.Name != "nodect" {
				names = append(names, def.Name)
			}
		}
		return assignments(names)
	case name == "-W" && setsJob:
		var names []string
		for _, def := range job.Attributes {
			if def.Set != nil && def.Flag == "" {
				names = append(names, def.Name)
			}
		}
		return assignments(names)
	case setsJob && strings.Contains("-o -e -S", name):
		return offer{Files: true}
	case name == "-F":
		return words("json")
	case name == "--layout":
		return offer{Files: true, Lister: words(layout.Names()...).Lister}
	case name == "--join":
		return offer{Files: true}
	}
	return offerNamed(o.Value)
}

// Offer returns what the command's operands can be.
func (c *command) Offer() offer {
	if choices := strings.Split(c.Operands, "|"); len(choices) > 1 && c.Operands == strings.ToLower(c.Operands) {
		return words(choices...)
	}
	var all offer
	var listers []string
	known := map[offer]bool{}
	operands, _, _ := strings.Cut(c.Operands, " [-") // the rest are options
	for _, name := range strings.FieldsFunc(operands, func(r rune) bool { return strings.ContainsRune("[]|. ", r) }) {
		one := offerNamed(name)
		if one.Lister != "" && !known[one] {
			listers = append(listers, one.Lister)
		}
		known[one], all.Files = true, all.Files || one.Files
	}
	all.Lister = strings.Join(listers, "; ")
	return all
}

// offerNamed goes by what the help calls a value.
func offerNamed(name string) offer {
	switch name {
	case "JOB":
		return ownJobs
	case "QUEUE":
		return queues
	case "HOST", "HOSTS":
		return hosts
	case "FILE", "FOLDER", "DIR", "SCRIPT", "COMMAND":
		return offer{Files: true}
	}
	return offer{}
}

// ZshAction returns the offer as an action of _arguments.
func (o offer) ZshAction() string {
	var steps []string
	if o.Files {
		steps = append(steps, "_files")
	}
	if o.Unfinished {
		steps = append(steps, `compadd -S "" -- $(`+o.Lister+")")
	} else if o.Lister != "" {
		steps = append(steps, "compadd -- $("+o.Lister+")")
	}
	if steps == nil {
		return " "
	}
	return "{" + strings.ReplaceAll(strings.Join(steps, "; "), ":", `\:`) + "}"
}
