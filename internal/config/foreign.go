package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// PBS has attributes that Kerf lacks, and a site's "print server" should load. One that restricts somebody must not
// be dropped, or the site would be more open than it was: it is translated, or refused with its replacement.

// harmless are those that tune PBS's own machinery, or only describe.
var harmless = map[api.Object]string{
	api.Server: `acl_host_moms_enable backfill_depth clear_topjob_estimates_enable comment default_node
		default_qdel_arguments eligible_time_enable est_start_time_freq flatuid job_requeue_timeout log_events
		max_concurrent_provision max_job_sequence_id node_group_enable node_pack pbs_license_file_location
		pbs_license_info pbs_license_linger_time pbs_license_max pbs_license_min power_provisioning
		python_gc_min_interval python_restart_max_hooks python_restart_max_objects python_restart_min_interval
		resend_term_delay reserve_retry_cutoff reserve_retry_init reserve_retry_time
		restrict_res_to_release_on_suspend resv_post_processing_time rpp_highwater rpp_max_pkt_check rpp_retry
		scheduler_iteration show_hidden_attribs single_signon_password_enable sync_mom_hookfiles_timeout`,
	api.Queue: `alt_router backfill_depth checkpoint_min comment hasnodes route_held_jobs route_lifetime
		route_retry_time route_waiting_jobs`,
	api.Node: `Mom Port current_aoe current_eoe in_multivnode_host license ntype pcpus pnames power_provisioning
		poweroff_eligible provision_enable topology_info`,
	api.Sched: `comment job_run_wait log_events only_explicit_psets opt_backfill_fuzzy preempt_order preempt_prio
		preempt_queue_prio preempt_sort sched_cycle_length sched_host sched_log sched_port
		sched_preempt_enforce_resumption sched_priv scheduler_iteration server_dyn_res_alarm state throughput_mode`,
	api.Hook: `debug type`,
}

// oldLimits are the limits of a server or a queue from before max_run, with what each is now.
var oldLimits = map[string]struct{ name, entity string }{
	"max_running":   {"max_run", "o:PBS_ALL"},
	"max_user_run":  {"max_run", "u:PBS_GENERIC"},
	"max_group_run": {"max_run", "g:PBS_GENERIC"},
	"max_user_res":  {"max_run_res", "u:PBS_GENERIC"},
	"max_group_res": {"max_run_res", "g:PBS_GENERIC"},
	"max_queuable":  {"max_queued", "o:PBS_ALL"},
}

// restriction is some attributes that cannot be translated.
type restriction struct {
	objects []api.Object
	names   string
	usual   string // a value that restricts nobody
	instead string
}

var (
	serverOrQueue = []api.Object{api.Server, api.Queue}
	onServer      = []api.Object{api.Server}
	onQueue       = []api.Object{api.Queue}
	onNode        = []api.Object{api.Node}
	onSched       = []api.Object{api.Sched}
)

var restrictions = []restriction{
	{serverOrQueue, "max_run_soft max_run_res_soft max_user_run_soft max_user_res_soft max_group_run_soft max_group_res_soft", "",
		"set max_run or max_run_res, and let further jobs run in a queue that is preemptible"},
	{serverOrQueue, "queued_jobs_threshold queued_jobs_threshold_res", "", "set max_queued or max_queued_res, which count running jobs too"},
	{onServer, "default_qsub_arguments", "", "set resources_default, or have a queuejob hook set the options"},
	{onServer, "job_sort_formula", "", "set job_order, and the Priority of queues"},
	{onServer, "jobscript_max_size", "", "a script may have 16 MiB, so leave it out"},
	{onQueue, "max_array_size", "", "set the server's max_array_size, or the queue's max_queued, which counts elements"},
	{onQueue, "node_group_key", "", "set the server's node_group_key, or the queue's resources_default.place = group=LABEL"},
	{[]api.Object{api.Queue, api.Node, api.Sched}, "partition", "pbs-default", "set the hosts of each queue"},
	{onNode, "max_running max_user_run max_group_run", "", "set max_per_host on the queues that use the host"},
	{onNode, "sharing", "default_shared", "set resources_default.place or whole_vnodes on the queues that use the host"},
	{onNode, "no_multinode_jobs", "False", "set the node's queue to one that has resources_max.nodect = 1"},
	{onNode, "resv_enable", "True", "set the node's queue: reservations keep off such hosts"},
	{onSched, "do_not_span_psets", "False", "set resources_default.place = group=LABEL"},
	{onSched, "job_sort_formula_threshold", "", "have a queuejob hook hold or refuse such jobs"},
}

// ErrNotForeign is the error of Translate for a name that PBS lacks too.
var ErrNotForeign = errors.New("no attribute of PBS's")

// Translate returns what a setting of one of PBS's attributes is in Kerf, which is nil if it is harmless.
func Translate(object api.Object, typed attr.Setting) (*attr.Setting, error) {
	listed := func(names string) bool {
		return slices.ContainsFunc(strings.Fields(names), func(name string) bool { return strings.EqualFold(name, typed.Name) })
	}
	if listed(harmless[object]) {
		return nil, nil
	}
	if limit, isOld := oldLimits[strings.ToLower(typed.Name)]; isOld && slices.Contains(serverOrQueue, object) {
		return translateLimit(typed, limit.name, limit.entity)
	}
	for _, r := range restrictions {
		switch {
		case !slices.Contains(r.objects, object) || !listed(r.names):
		case typed.Op == attr.Unset || sameValue(typed.Value, r.usual):
			return nil, nil
		default:
			return nil, fmt.Errorf("%s is PBS's, and Kerf lacks it; %s", typed.FullName(), r.instead)
		}
	}
	return nil, ErrNotForeign
}

func translateLimit(typed attr.Setting, name, entity string) (*attr.Setting, error) {
	switch typed.Op {
	case attr.Set:
		return &attr.Setting{Name: name, Key: typed.Key, Op: attr.Add, Value: fmt.Sprintf("[%s=%s]", entity, typed.Value)}, nil
	case attr.Unset:
		return &attr.Setting{Name: name, Key: typed.Key, Op: attr.Remove, Value: "[" + entity + "]"}, nil
	}
	return nil, fmt.Errorf(`%s is %s = [%s=N] in Kerf; set it with "="`, typed.FullName(), name, entity)
}

func sameValue(typed, usual string) bool {
	a, errA := selectspec.ParseBool(typed)
	b, errB := selectspec.ParseBool(usual)
	return strings.EqualFold(typed, usual) || errA == nil && errB == nil && a == b
}
