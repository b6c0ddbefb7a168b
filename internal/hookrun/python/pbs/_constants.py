"""PBS's constants. Events that Kerf lacks are here too, since a hook for several events compares with them all."""

from typing import Dict

EVENTS = {
    "queuejob": 0x1, "modifyjob": 0x2, "resvsub": 0x4, "movejob": 0x8, "runjob": 0x10, "provision": 0x20,
    "execjob_begin": 0x40, "execjob_prologue": 0x80, "execjob_epilogue": 0x100, "execjob_end": 0x200,
    "execjob_preterm": 0x400, "execjob_launch": 0x800, "exechost_periodic": 0x1000, "exechost_startup": 0x2000,
    "execjob_attach": 0x4000, "periodic": 0x8000, "resv_end": 0x10000, "execjob_resize": 0x20000,
    "execjob_abort": 0x40000, "execjob_postsuspend": 0x80000, "execjob_preresume": 0x100000, "management": 0x200000,
    "modifyvnode": 0x400000, "jobobit": 0x800000, "resv_begin": 0x1000000, "resv_confirm": 0x2000000,
    "modifyresv": 0x4000000, "postqueuejob": 0x8000000,
}  # fmt: skip

JOB_STATES = {
    "T": ("TRANSIT", 0), "Q": ("QUEUED", 1), "H": ("HELD", 2), "W": ("WAITING", 3), "R": ("RUNNING", 4),
    "E": ("EXITING", 5), "X": ("EXPIRED", 6), "B": ("BEGUN", 7), "M": ("MOVED", 8), "F": ("FINISHED", 9),
    "S": ("SUSPEND", 400), "U": ("SUSPEND_USERACTIVE", 410),
}  # fmt: skip

OFFLINE = 0x1
VNODE_STATES = {
    "free": ("FREE", 0), "offline": ("OFFLINE", OFFLINE), "down": ("DOWN", 0x2), "unresolvable": ("UNRESOLVABLE", 0x8),
    "job-busy": ("JOBBUSY", 0x10), "stale": ("STALE", 0x20), "job-exclusive": ("JOB_EXCLUSIVE", 0x40),
    "busy": ("BUSY", 0x80), "state-unknown": ("STATE_UNKNOWN", 0x100), "provisioning": ("PROV", 0x800),
    "wait-provisioning": ("WAIT_PROV", 0x1000), "resv-exclusive": ("RESV_EXCLUSIVE", 0x2000),
}  # fmt: skip

QUEUE_TYPES = {"execution": 1, "route": 2}

LOG_CLASSES = {
    "ERROR": 0x1, "SYSTEM": 0x2, "ADMIN": 0x4, "JOB": 0x8, "JOB_USAGE": 0x10, "SECURITY": 0x20, "SCHED": 0x40,
    "DEBUG": 0x80, "DEBUG2": 0x100, "RESV": 0x200, "DEBUG3": 0x400, "DEBUG4": 0x800, "FORCE": 0x8000,
}  # fmt: skip
LOG_DEBUG, LOG_WARNING, LOG_ERROR = 7, 5, 3
# Hooks write what they want to see at LOG_DEBUG and EVENT_DEBUG, which PBS logs by default.
LOG_LEVELS = {LOG_ERROR: "error", LOG_CLASSES["ERROR"]: "error", LOG_WARNING: "warn"}
LOG_LEVELS.update({LOG_CLASSES[name]: "debug" for name in ("DEBUG2", "DEBUG3", "DEBUG4")})

# Resources that are built into PBS and not into Kerf. No job has them, so they read as None.
ABSENT_RESOURCES = frozenset(
    ["accelerator", "accelerator_memory", "accelerator_model", "aoe", "cpupercent", "energy", "eoe", "exec_vnode",
     "hbmem", "mppdepth", "mppmem", "mppnodes", "mppnppn", "mppwidth", "naccelerators", "nchunk", "neednodes",
     "preempt_targets", "site", "soft_walltime", "start_time", "vntype"]
)  # fmt: skip


def by_name() -> Dict[str, int]:
    names = {"LOG_DEBUG": LOG_DEBUG, "LOG_WARNING": LOG_WARNING, "LOG_ERROR": LOG_ERROR}
    for event, number in EVENTS.items():
        names[event.upper()] = names["HOOK_EVENT_" + event.upper()] = number
    for state, number in VNODE_STATES.values():
        names["ND_" + state] = names["ND_STATE_" + state] = number
    names.update({"JOB_STATE_" + state: number for state, number in JOB_STATES.values()})
    names.update({"QTYPE_" + kind.upper(): number for kind, number in QUEUE_TYPES.items()})
    names.update({"EVENT_" + kind: number for kind, number in LOG_CLASSES.items()})
    return names
