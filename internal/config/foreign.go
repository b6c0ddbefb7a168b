package config

import (
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
)

// foreign are PBS's attributes that Kerf does not have. They get a warning, not an error,
// so that the output of a PBS site's "print server" loads.
var foreign = map[api.Object]string{
	api.Server: `acl_host_moms_enable acl_resv_group_enable acl_resv_groups acl_resv_host_enable acl_resv_hosts
		acl_resv_user_enable acl_resv_users backfill_depth clear_topjob_estimates_enable comment default_node
		default_qdel_arguments default_qsub_arguments eligible_time_enable est_start_time_freq flatuid
		job_requeue_timeout job_sort_formula jobscript_max_size log_events max_concurrent_provision
		max_job_sequence_id node_group_enable node_pack pbs_license_file_location pbs_license_info
		pbs_license_linger_time pbs_license_max pbs_license_min power_provisioning python_gc_min_interval
		python_restart_max_hooks python_restart_max_objects python_restart_min_interval resend_term_delay
		reserve_retry_cutoff reserve_retry_init reserve_retry_time restrict_res_to_release_on_suspend
		resv_post_processing_time rpp_highwater rpp_max_pkt_check rpp_retry scheduler_iteration
		show_hidden_attribs single_signon_password_enable sync_mom_hookfiles_timeout` + foreignLimits,
	api.Queue: `alt_router backfill_depth checkpoint_min comment hasnodes max_array_size max_queuable node_group_key partition
		route_held_jobs route_lifetime route_retry_time route_waiting_jobs` + foreignLimits,
	api.Node: `Mom Port current_aoe current_eoe in_multivnode_host license max_group_run max_running max_user_run
		no_multinode_jobs ntype partition pcpus pnames power_provisioning poweroff_eligible provision_enable
		resv_enable sharing topology_info`,
	api.Sched: `comment do_not_span_psets job_run_wait job_sort_formula_threshold log_events only_explicit_psets
		opt_backfill_fuzzy partition preempt_order preempt_prio preempt_queue_prio preempt_sort sched_cycle_length
		sched_host sched_log sched_port sched_preempt_enforce_resumption sched_priv scheduler_iteration
		server_dyn_res_alarm state throughput_mode`,
	api.Hook: `debug type`,
}

const foreignLimits = ` max_group_res max_group_res_soft max_group_run max_group_run_soft max_run_res_soft max_run_soft
	max_running max_user_res max_user_res_soft max_user_run max_user_run_soft queued_jobs_threshold
	queued_jobs_threshold_res`

// Foreign reports whether name is an attribute of PBS's that means nothing in Kerf.
func Foreign(object api.Object, name string) bool {
	return slices.ContainsFunc(strings.Fields(foreign[object]), func(known string) bool { return strings.EqualFold(known, name) })
}
