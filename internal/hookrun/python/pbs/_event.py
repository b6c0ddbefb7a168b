"""The event that a hook runs for, and the answer that its changes add up to."""

import os
from typing import Any, Dict, List, Mapping, Optional

from . import _constants, _link, _objects
from ._errors import BadAttributeValueError, EventIncompatibleError, UnsetAttributeNameError
from ._link import Record
from ._objects import Changes, job, resv, vnode
from ._values import pbs_env

_STARTING = ("execjob_begin", "execjob_prologue", "execjob_launch")
_OF_SOME_EVENTS = (
    "job",
    "job_o",
    "resv",
    "src_queue",
    "job_list",
    "vnode_list",
    "vnode_list_fail",
    "env",
    "argv",
    "progname",
    "freq",
)


class Event:
    hook_type = "site"
    user = "pbsadmin"
    debug = False

    def __init__(self, message: Record) -> None:
        told = self._told = message["input"]
        self._name: str = told["event"]
        self._changes: Changes = {}
        self._rejection: Optional[str] = None
        self._decided = self._seen = False

        self.type = _constants.EVENTS[self._name]
        self.hook_name = told["hook"]
        self.alarm = message["alarm"]
        self.requestor = told.get("requestor", "")
        self.requestor_host = told.get("requestor_host", "")
        if "periodic" in self._name:
            self.freq = message["freq"]
        if "job" in self._name:
            self.job = job(told.get("job_id", ""), told.get("job"), self._changes)
            vars(self.job)["_first_host"] = told.get("first_host", False)
        if self._name == "resvsub":
            self.resv = resv("", told.get("resv"), self._changes)
        if self._name == "modifyjob":
            self.job_o = job(told["job_id"], told.get("old_job"))
        if self._name == "movejob":
            self.src_queue = job(told["job_id"], told.get("old_job")).queue
        if self._name == "exechost_periodic":
            self.job_list = {jobid: job(jobid, shown) for jobid, shown in told.get("jobs", {}).items()}
        if self._name == "periodic" or "host" in told:
            self.vnode_list = {name: vnode(name, shown) for name, shown in told.get("vnodes", {}).items()}
            if "host" in told:  # PBS's natural vnode, which stands for the whole host
                self.vnode_list.setdefault(told["host"], vnode(told["host"], {"Mom": told["host"]}))
            self.vnode_list_fail: Dict[str, vnode] = {}
        if self._name == "execjob_launch":
            self.env = pbs_env(told.get("env", {}))
            self.argv: List[str] = list(told.get("argv", []))
            self.progname = self.argv[0] if self.argv else ""

    def __getattr__(self, name: str) -> Any:
        if name in _OF_SOME_EVENTS:
            raise EventIncompatibleError(f"the event {self._name} has no {name}")
        raise UnsetAttributeNameError(f"an event has no attribute {name!r} in Kerf")

    def accept(self, ecode: int = 0) -> None:
        """End the hook, and let the request go on with its changes."""
        self._decided, self._rejection = True, None
        raise SystemExit(ecode)

    def reject(self, emsg: object = "", ecode: int = 255) -> None:
        """End the hook, and refuse the request with a message."""
        self._decided, self._rejection = True, str(emsg)
        raise SystemExit(ecode)

    def _answer(self) -> Record:
        answer: Record = {"reject": self._rejection, **_vnode_answer()}
        changes = dict(self._changes)
        if "job" in self._name:
            self._answer_for_job(answer, changes)
        if self._name == "execjob_launch":
            changes.update(_differences("env", self._told.get("env", {}), self.env))
            before, argv = self._told.get("argv", []), [str(word) for word in self.argv]
            if before and self.progname != before[0]:
                argv[:1] = [str(self.progname)]
            if argv != before:
                answer["argv"] = argv
        if answer["reject"] is not None and self._name != "runjob":
            return answer
        answer["set"] = {name: value for name, value in changes.items() if value is not None}
        answer["unset"] = [name for name, value in changes.items() if value is None]
        return answer

    def _answer_for_job(self, answer: Record, changes: Changes) -> None:
        if "Variable_List" in vars(self.job):
            changes.update(_differences("Variable_List", self.job._shown.get("Variable_List", {}), self.job.Variable_List))
        for stream, descriptor in self.job._appendices.items():
            answer[stream] = os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")
        if self.job._fate:
            if self._name not in _STARTING:
                raise BadAttributeValueError(f"job.{self.job._fate}() works only before the job runs, not in {self._name}")
            answer["delete"] = self.job._fate == "delete"
            answer["reject"] = self._rejection or f"hook '{self.hook_name}' asked to {self.job._fate} the job"


def _differences(name: str, before: Mapping[str, str], after: Mapping[str, object]) -> Changes:
    changes: Changes = {f"{name}.{key}": None for key in before if after.get(key) is None}
    for key, value in after.items():
        if value is not None and str(value) != before.get(key):
            changes[f"{name}.{key}"] = str(value)
    return changes


def _vnode_answer() -> Record:
    offline, online = {}, []
    for name, change in _objects.vnode_changes.items():
        if change.get("offline"):
            offline[name] = change.get("comment", "")
        elif "offline" in change:
            online.append(name)
        elif change["comment"].strip():
            log("warn", f"the comment of {name} is not set: a hook's comment goes with taking a vnode offline")
    resources = {
        name: {full.partition(".")[2]: value or "" for full, value in changes.items()}
        for name, changes in _objects.vnode_labels.items()
        if changes
    }
    return {"offline": offline, "online": online, "resources": resources}


def log(level: str, message: object) -> None:
    _link.send({"log": {"level": level, "text": str(message)}})


current: Event


def begin(message: Record) -> Event:
    global current
    told = message["input"]
    _link.resource_types.update(message["resources"])
    _link.server_name = told.get("server", "")
    current = Event(message)
    return current
