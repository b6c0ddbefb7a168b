package qstat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/render"
	"github.com/kerf-hpc/kerf/vnode"
)

func (in *invocation) showWhy() error {
	if len(in.operands) == 0 {
		return cmdline.Usagef("--why needs the id of a job")
	}
	if in.format.Delimiter != "" {
		return cmdline.Usagef("--why prints words or json, not dsv")
	}
	if in.full && !in.format.JSON {
		return cmdline.Usagef("--why has one form in words; for a job's attributes, use -f without it")
	}
	var explanations []api.Explanation
	var refusals []*api.Error
	for _, id := range cmdline.JobIDs(in.operands) {
		explanation, err := client.Call(in.conn, api.Why, id)
		switch {
		case client.IsOutage(err):
			return err
		case err != nil:
			refusal := api.AsError(err)
			refusal.Subject = cmp.Or(refusal.Subject, id)
			refusals = append(refusals, refusal)
		default:
			explanations = append(explanations, explanation)
		}
	}
	show := whyInWords
	if in.format.JSON {
		show = whyInJSON
	}
	return cmp.Or(cmdline.Print(show(explanations)), cmdline.Refusals("qstat", refusals))
}

func whyInWords(explanations []api.Explanation) []byte {
	var buf []byte
	for i, why := range explanations {
		if i > 0 {
			buf = append(buf, '\n')
		}
		buf = fmt.Appendf(buf, "%s: %s\n", why.ID, render.Safe(why.Summary))
		if why.EstimatedStart != 0 {
			about := ""
			if why.Rough {
				about = "roughly "
			}
			buf = fmt.Appendf(buf, "Estimated start: %s%s\n", about, time.Unix(why.EstimatedStart, 0).Format(time.ANSIC))
		}
		buf = appendHosts(buf, why.Hosts)
		for _, advice := range why.Advice {
			buf = fmt.Appendf(buf, "It %s:\n  qalter %s\n", render.Safe(advice.Text), render.Safe(shellWords(append(advice.Qalter, why.ID))))
		}
	}
	return buf
}

func appendHosts(buf []byte, hosts []api.HostReason) []byte {
	names, width := make([]string, len(hosts)), 0
	for i, group := range hosts {
		names[i] = vnode.CompressNames(group.Names)
		width = min(max(width, len(names[i])), 30)
	}
	for i, group := range hosts {
		buf = fmt.Appendf(buf, "  %-*s  %s\n", width, names[i], render.Safe(group.Reason))
	}
	return buf
}

func shellWords(words []string) string {
	for i, word := range words {
		if strings.ContainsAny(word, " \t|&;<>()$`\\\"'*?[]#~!{}") {
			words[i] = render.ShellWord(word)
		}
	}
	return strings.Join(words, " ")
}

type whyJSON struct {
	Summary        string       `json:"summary"`
	EstimatedStart string       `json:"estimated_start,omitempty"`
	Rough          bool         `json:"estimate_is_rough,omitempty"`
	Hosts          []hostsJSON  `json:"hosts"`
	Advice         []adviceJSON `json:"advice"`
}

type hostsJSON struct {
	Names  []string `json:"names"`
	Reason string   `json:"reason"`
}

type adviceJSON struct {
	Text   string   `json:"text"`
	Qalter []string `json:"qalter"`
}

func whyInJSON(explanations []api.Explanation) []byte {
	jobs := map[string]whyJSON{}
	for _, why := range explanations {
		out := whyJSON{Summary: why.Summary, Rough: why.Rough, Hosts: []hostsJSON{}, Advice: []adviceJSON{}}
		if why.EstimatedStart != 0 {
			out.EstimatedStart = time.Unix(why.EstimatedStart, 0).UTC().Format(time.RFC3339)
		}
		for _, group := range why.Hosts {
			out.Hosts = append(out.Hosts, hostsJSON(group))
		}
		for _, advice := range why.Advice {
			out.Advice = append(out.Advice, adviceJSON(advice))
		}
		jobs[why.ID] = out
	}
	text, _ := json.MarshalIndent(struct{ Jobs map[string]whyJSON }{jobs}, "", "    ") // these types cannot fail
	return append(text, '\n')
}
