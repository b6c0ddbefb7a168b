package manual

import (
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// section is one table: a part of the reference page, and a man page under the name that PBS gives it.
type section struct {
	Title, Page, Intro string
	Facts              []string // the headings of each entry's facts
	Entries            []entry
}

type entry struct {
	Name  string
	Facts []string // "" where there is nothing to say
	Help  string
}

func sections() []section {
	return []section{
		resources(),
		jobAttributes(),
		settings("Server attributes", "pbs_server_attributes", "server", config.ServerAttributes),
		settings("Queue attributes", "pbs_queue_attributes", "queue NAME", config.QueueAttributes),
		settings("Node attributes", "pbs_node_attributes", "node NAME", config.NodeAttributes),
		settings("Attributes of a custom resource", "pbs_resource_attributes", "resource NAME", config.ResourceAttributes),
		settings("Hook attributes", "pbs_hook_attributes", "hook NAME", config.HookAttributes),
		settings("Account attributes", "pbs_account_attributes", "account NAME", config.AccountAttributes),
		settings("Project attributes", "pbs_project_attributes", "project NAME", config.ProjectAttributes),
		settings("User attributes", "pbs_user_attributes", "user NAME", config.UserAttributes),
	}
}

func resources() section {
	s := section{Title: "Resources", Page: "pbs_resources", Facts: []string{"Type", "Asked for"},
		Intro: "A job asks for these with -l: in a chunk, as select=2:ngpus=4, or for the whole job, as walltime=1:00:00."}
	for _, def := range selectspec.Builtin() {
		scope := "per job"
		if def.PerChunk {
			scope = "per chunk"
		}
		s.Entries = append(s.Entries, entry{def.Name, []string{def.Type.String(), scope}, def.Help})
	}
	return s
}

func jobAttributes() section {
	s := section{Title: "Job attributes", Page: "pbs_job_attributes", Facts: []string{"Type", "Default", "Set with"},
		Intro: "qstat -f shows these. qsub and qalter set those that have an option; after the start, only those marked as also running."}
	for i, def := range job.Attributes {
		var how []string
		switch {
		case def.Set == nil:
		case def.Flag == "":
			how = []string{"-W"}
		default:
			how = []string{"-" + def.Flag}
		}
		if def.Access != attr.User {
			how = append(how, "by an "+def.Access.String())
		}
		if def.WhileRunning {
			how = append(how, "also running")
		}
		s.Entries = append(s.Entries, entry{nameOf(&job.Attributes[i]), []string{def.Type, def.Default, strings.Join(how, ", ")}, def.Help})
	}
	return s.sorted()
}

func settings[T any](title, page, object string, table attr.Table[T]) section {
	s := section{Title: title, Page: page, Facts: []string{"Type", "Default", "Set by"},
		Intro: "In qmgr: set " + object + " ATTRIBUTE = VALUE."}
	for i, def := range table {
		s.Entries = append(s.Entries, entry{nameOf(&table[i]), []string{def.Type, def.Default, def.Access.String()}, def.Help})
	}
	return s.sorted()
}

func nameOf[T any](def *attr.Def[T]) string {
	if def.Keyed {
		return def.Name + ".RESOURCE"
	}
	return def.Name
}

func (s section) sorted() section {
	slices.SortFunc(s.Entries, func(a, b entry) int { return strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
	return s
}
