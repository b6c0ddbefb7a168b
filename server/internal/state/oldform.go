package state

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	selectspec "github.com/kerf-hpc/kerf/select"
)

const badNodeSpec api.Code = 15089

// translateOldForm reads "nodes" or "procs", and shares the job's other resources out among the chunks.
func (c *Config) translateOldForm(asked, perChunk selectspec.Resources) (chunks selectspec.Select, place string, err error) {
	name := "nodes"
	if !asked.Has(name) {
		name = "procs"
	}
	if asked.Has("select") || asked.Has("place") || asked.Has("nodes") && asked.Has("procs") {
		return nil, "", api.Errorf(nodesWithSelect, "Cannot be used with select or place: %s; keep only one form, such as select=2:ncpus=4", name)
	}
	text, place := fmt.Sprintf("%d:ncpus=1:mpiprocs=1", asked.N("procs")), ""
	if name == "nodes" {
		if text, place, err = c.translateNodes(asked.Text(name)); err != nil {
			return nil, "", api.Errorf(badNodeSpec, "node(s) specification error: %v", err)
		}
	}
	if chunks, err = selectspec.Parse(text, c.Catalogue); err != nil {
		return nil, "", api.Errorf(badNodeSpec, "node(s) specification error: as select, %v", err)
	}
	count := int64(chunks.Chunks())
	for _, resource := range perChunk {
		share := resource.Value
		switch def, _ := c.Catalogue.Find(resource.Name); {
		case share.Type == selectspec.Bytes && (def.Consumable || def.Name == "vmem"):
			share = selectspec.Kilobytes(share.N >> 10 / count << 10).Value()
		case def.Consumable && share.N%count != 0:
			return nil, "", badResource(def.Name, "%s does not divide among %d nodes; give each node's part, as in nodes=%[2]d:%[3]s=1", share, count, def.Name)
		case def.Consumable:
			share.N /= count
		}
		for i := range chunks {
			chunks[i].Resources = chunks[i].Resources.With(resource.Name, share)
		}
	}
	return tidyOldForm(chunks), place, nil
}

// tidyOldForm gives each chunk its cores first and its ranks last, as PBS shows them.
func tidyOldForm(chunks selectspec.Select) selectspec.Select {
	for i := range chunks {
		resources := chunks[i].Resources
		var first selectspec.Resources
		if cores, named := resources.Get("ncpus"); named {
			first = first.With("ncpus", cores)
		} else if resources.WithImpliedGPU().N("ngpus") == 0 {
			first = oneCore
		}
		chunks[i].Resources = first.WithDefaults(resources.Without("mpiprocs")).WithDefaults(resources)
	}
	return chunks
}

// translateNodes rewrites COUNT|HOST[:ppn=M][:gpus=G][:RESOURCE[=VALUE]][+...][#excl] as a select and a place.
func (c *Config) translateNodes(nodes string) (selectText, place string, err error) {
	nodes, sharing, shared := strings.Cut(nodes, "#")
	place = "scatter"
	if shared {
		place += ":" + sharing
	}
	var terms []string
	for part := range strings.SplitSeq(nodes, "+") {
		if strings.Count(part, ":") > len(c.Catalogue) || len(terms) == selectspec.MaxTerms {
			return "", "", fmt.Errorf("it names a resource twice for one node, or has over %d parts", selectspec.MaxTerms)
		}
		term := "1"
		for i, word := range strings.Split(part, ":") {
			name, value, valued := strings.Cut(strings.TrimSpace(word), "=")
			_, notNumber := strconv.Atoi(name)
			def, unknown := c.Catalogue.Find(name)
			switch {
			case i == 0 && !valued && notNumber == nil:
				term = name
			case strings.EqualFold(name, "ppn") && value == "1":
				term += ":ncpus=1"
			case strings.EqualFold(name, "ppn"):
				term += ":ncpus=" + value + ":mpiprocs=" + value
			case strings.EqualFold(name, "gpus"):
				term += ":ngpus=" + value
			case valued:
				term += ":" + word
			case unknown == nil && def.Type == selectspec.Boolean:
				term += ":" + name + "=True"
			case i == 0:
				term += ":host=" + name
			default:
				return "", "", fmt.Errorf("Unknown resource: %+.40q; a property is a boolean resource that an admin has created", name) //nolint:staticcheck // PBS's wording
			}
		}
		terms = append(terms, term)
	}
	return strings.Join(terms, "+"), place, nil
}

// withCoresFirst shows the one core that PBS would give a node that names none.
func withCoresFirst(chunks selectspec.Select) selectspec.Select {
	shown := slices.Clone(chunks)
	for i, term := range chunks {
		if !term.Resources.Has("ncpus") {
			shown[i].Resources = oneCore.WithDefaults(term.Resources)
		}
	}
	return shown
}
