package core

import (
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/wire"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

const (
	mostArgumentBytes = 16 << 10 // of Submit_arguments, which only shows what was typed
	mostPathBytes     = 4096
	mostSettings      = 4096
	mostKnownBlobs    = 1 << 16
)

func (r *request) submit(submission api.Submission) (api.Submitted, error) {
	if err := r.journal.Room(); err != nil {
		return api.Submitted{}, err
	}
	if owner := r.options.Owner; owner != "" && owner != "root" && owner != r.user.User {
		return api.Submitted{}, api.Errorf(api.BadUser, "Bad UID for job execution: this cluster runs only the jobs of %s, who started it", owner)
	}
	if err := checkSize(&submission); err != nil {
		return api.Submitted{}, err
	}
	p := state.Submitting(&submission)
	if err := r.review(p); err != nil {
		return api.Submitted{}, err
	}
	if err := checkSize(&submission); err != nil { // hooks may have added variables
		return api.Submitted{}, err
	}
	p.Warnings = r.mailWarnings(submission.Settings)
	if len(submission.Arguments) > mostArgumentBytes {
		submission.Arguments = strings.ToValidUTF8(submission.Arguments[:mostArgumentBytes], "") + "..."
	}
	p.Script, p.Env = blobOf(submission.Script), blobOf(wire.Encode(submission.Variables))
	return once(r, func(now int64, caller state.Caller) (api.Submitted, error) { return r.queue(now, caller, p) })
}

func (l *leader) queue(now int64, caller state.Caller, p *state.Proposal) (api.Submitted, error) {
	script, env := p.Script.Digest, p.Env.Digest
	p.Script, p.Env = l.toStore(now, p.Script), l.toStore(now, p.Env)
	admitted, err := l.state.Admit(now, caller, p)
	if err != nil {
		return api.Submitted{}, err
	}
	j := admitted.Job
	if len(l.blobs) >= mostKnownBlobs {
		clear(l.blobs)
	}
	l.blobs[script], l.blobs[env] = j.Script, j.Env
	if j.Spec.Terminal != nil {
		l.tethers[j.ID] = now
	}
	return api.Submitted{ID: admitted.ID, Warnings: admitted.Warnings}, nil
}

// toStore gives a blob the name under which it is stored, and drops its content if it is stored already.
func (l *leader) toStore(now int64, blob state.Blob) state.Blob {
	if name, stored := l.blobs[blob.Digest]; stored || blob.Digest == "" {
		return state.Blob{Digest: name}
	}
	return state.Blob{Digest: blob.Digest.Dated(now), Content: blob.Content}
}

func blobOf(content []byte) state.Blob {
	return state.Blob{Digest: job.DigestOf(content), Content: content}
}

func checkSize(submission *api.Submission) error {
	size := func(texts []string) (total int) {
		for _, text := range texts {
			total += len(text) + 1
		}
		return total
	}
	hasZero := func(text string) bool { return strings.ContainsRune(text, 0) }
	switch terminal := submission.Terminal; {
	case len(submission.Script) > job.MaxScript:
		return api.Errorf(api.OverLimit, "the script is over the limit of %d MiB; keep data in a file of its own", job.MaxScript>>20)
	case size(submission.Variables) > job.MaxEnvironment:
		return api.Errorf(api.OverLimit, "the job's variables are over the limit of %d MiB; pass fewer with -v in place of -V", job.MaxEnvironment>>20)
	case size(submission.Command) > job.MaxEnvironment:
		return api.Errorf(api.OverLimit, "the command is over the limit of %d MiB; put it in a script", job.MaxEnvironment>>20)
	case len(submission.Settings) > mostSettings || len(submission.WorkDir) > mostPathBytes || terminal != nil && len(terminal.Term) > mostPathBytes:
		return api.Errorf(api.OverLimit, "a job has at most %d options, and its folder's name and TERM at most %d bytes", mostSettings, mostPathBytes)
	case size(submission.Warnings) > job.MaxEnvironment:
		return api.Errorf(api.OverLimit, "qsub's warnings are over the limit of %d MiB; submit it from a terminal to read them", job.MaxEnvironment>>20)
	case slices.ContainsFunc(submission.Variables, hasZero) || slices.ContainsFunc(submission.Command, hasZero):
		return api.Errorf(api.BadValue, "a variable or an argument holds a zero byte, which no process can be given")
	}
	return nil
}

// variables returns a job's Variable_List. The server's own two are added here, so that they cannot be forged.
func (l *leader) variables(j *job.Job) ([]string, error) {
	var variables []string
	content, err := l.history.Blob(j.Env)
	if err == nil && content != nil {
		err = wire.Decode(content, &variables)
	}
	variables = slices.DeleteFunc(variables, func(variable string) bool {
		return strings.HasPrefix(variable, "PBS_O_QUEUE=") || strings.HasPrefix(variable, "PBS_O_HOST=")
	})
	return append(variables, "PBS_O_QUEUE="+j.Spec.Origin, "PBS_O_HOST="+j.Spec.Host), err
}
