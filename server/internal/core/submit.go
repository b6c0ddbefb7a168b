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
	mostKnownBlobs    = 1 << 16
)

func (r *request) submit(submission api.Submission) (api.Submitted, error) {
	if err := r.journal.Room(); err != nil {
		return api.Submitted{}, err
	}
	if owner := r.options.Owner; owner != "" && owner != "root" && owner != r.user.User {
		return api.Submitted{}, api.Errorf(api.BadUser, "Bad UID for job execution: this cluster runs only the jobs of %s, who started it", owner)
	}
	if err := r.awaitNumbers(); err != nil {
		return api.Submitted{}, err
	}
	p := state.Submitting(&submission)
	if err := r.review(p); err != nil {
		return api.Submitted{}, err
	}
	if err := checkSubmission(&submission); err != nil { // hooks may have added variables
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
	if name, stored := l.blobs[blob.Digest]; stored && !l.history.MetDamage() || blob.Digest == "" {
		return state.Blob{Digest: name}
	}
	return state.Blob{Digest: blob.Digest.Dated(now), Content: blob.Content}
}

func blobOf(content []byte) state.Blob {
	return state.Blob{Digest: job.DigestOf(content), Content: content}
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
