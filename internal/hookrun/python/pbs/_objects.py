"""The server, and its jobs, queues, vnodes and reservations."""

import os
import re
import time
from typing import Any, Dict, Iterator, List, Optional, Tuple, Type, TypeVar

from . import _constants, _link
from ._errors import BadAttributeValueError, UnsetAttributeNameError, UnsetResourceNameError
from ._link import Record
from ._values import of_type, pbs_env, text, typed

Changes = Dict[str, Optional[str]]  # by full name; None unsets

_RESOURCE_LISTS = frozenset(
    ["Resource_List", "resources_used", "resources_held", "resources_available", "resources_assigned", "resources_default",
     "resources_max", "resources_min", "default_chunk", "max_per_host", "reserve_per_gpu", "estimated"]
)  # fmt: skip
_TIMES = frozenset(["ctime", "mtime", "qtime", "etime", "stime", "obittime", "Execution_Time", "reserve_start", "reserve_end"])
_BOOLEANS = frozenset(
    ["interactive", "Rerunable", "array", "block", "enabled", "started", "scheduling", "from_route_only",
     "whole_vnodes", "acl_user_enable", "acl_group_enable", "acl_host_enable", "job_history_enable"]
)  # fmt: skip
_TYPES = {"Hold_Types": "hold_types", "exec_vnode": "exec_vnode", "Priority": "long", **dict.fromkeys(_BOOLEANS, "boolean")}


class pbs_resource:
    """Resources by name, as list["mem"] or list.mem. One that is unset is None."""

    _name: str
    _values: Record
    _changes: Optional[Changes]

    def __init__(self, name: str, shown: Record, changes: Optional[Changes]) -> None:
        vars(self).update(_name=name, _changes=changes, _values={})
        for resource, value in shown.items():
            self._store(resource, value)

    def _store(self, name: str, value: object) -> None:
        kind = name if name in ("select", "place") else _link.resource_types.get(name)
        self._values[name] = value if kind is None else of_type(kind, value)

    def __getitem__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        name = _spelled(name)
        known = name in self._values or name in _link.resource_types or name in _constants.ABSENT_RESOURCES
        if not known and self._name != "resources_used":
            raise UnsetResourceNameError(f"Kerf has no resource {name!r}; add it with: qmgr -c 'create resource {name}'")
        return self._values.get(name)

    def __setitem__(self, name: str, value: object) -> None:
        name = _spelled(name)
        if self._changes is None:
            raise BadAttributeValueError(f"a hook cannot set this {self._name}[{name!r}] in Kerf")
        if value is None:
            # A host's own hooks are not shown its labels.
            if self._values.pop(name, None) is not None or self._name == "resources_available":
                self._changes[f"{self._name}.{name}"] = None
        elif name not in self._values or typed(value) != str(self._values[name]):
            self._changes[f"{self._name}.{name}"] = typed(value)
            self._store(name, typed(value))

    def __delitem__(self, name: str) -> None:
        self[name] = None

    __getattr__ = __getitem__
    __setattr__ = __setitem__

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def keys(self) -> List[str]:
        return list(self._values)

    def items(self) -> List[Tuple[str, Any]]:
        return list(self._values.items())

    def get(self, name: str, default: object = None) -> Any:
        return self._values.get(name, default)

    def __repr__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self._values.items())


def _spelled(resource: str) -> str:
    if resource in _link.resource_types:
        return resource
    return next((name for name in _link.resource_types if name.lower() == resource.lower()), resource)


class _Object:
    """An attribute is converted when it is first read. One that is unset is None, and an unknown one an error."""

    _kind = ""
    name: str
    _shown: Record
    _changes: Optional[Changes]

    def __init__(self, name: str, shown: Optional[Record] = None, changes: Optional[Changes] = None) -> None:
        vars(self).update(name=name, _shown=shown or {}, _changes=changes)

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (str, type(self))) and self.name == str(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def _check(self, name: str) -> None:
        if name not in self._shown and name not in _link.attribute_names[self._kind]:
            raise UnsetAttributeNameError(f"a {self._kind} has no attribute {name!r} in Kerf")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_shown" not in vars(self):
            raise AttributeError(name)
        self._check(name)
        value = vars(self)[name] = self._read(name, self._shown.get(name))
        return value

    def _read(self, name: str, shown: Any) -> Any:
        if name in _RESOURCE_LISTS:
            return pbs_resource(name, shown or {}, self._changes if name == "Resource_List" else None)
        if name in ("queue", "default_queue") and shown:
            return queue(shown)
        if name in _TIMES and isinstance(shown, str):
            return int(shown) if shown.isdigit() else int(time.mktime(time.strptime(shown, "%a %b %d %H:%M:%S %Y")))
        if isinstance(shown, (str, list)):
            return of_type(_TYPES.get(name, "string"), typed(shown))
        return shown

    def __setattr__(self, name: str, value: object) -> None:
        self._check(name)
        if self._changes is None or name in _RESOURCE_LISTS:
            raise BadAttributeValueError(f"a hook cannot set {name} of this {self._kind} in Kerf")
        shown = None if value is None or value == "" else typed(int(value) if isinstance(value, float) else value)
        value = self._read(name, shown)
        if value != getattr(self, name):
            self._changes[name] = shown
            vars(self)[name] = value


class job(_Object):
    _kind = "job"
    _first_host = False
    _fate = ""  # "rerun" or "delete"
    _appendices: Dict[str, int]

    def __init__(self, name: str, shown: Optional[Record] = None, changes: Optional[Changes] = None) -> None:
        super().__init__(name, shown, changes)
        vars(self).update(id=name, _appendices={})

    def _read(self, name: str, shown: Any) -> Any:
        if name == "Variable_List":
            return pbs_env(shown or {})
        if name == "job_state" and shown in _constants.JOB_STATES:
            return _constants.JOB_STATES[shown][1]
        if name == "server":
            return server()
        if name == "queue" and not shown:
            return ""
        return super()._read(name, shown)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "Variable_List":
            vars(self)[name] = pbs_env(value or {})
        elif name == "Resource_List" and value is self.Resource_List:
            pass
        elif name in ("Output_Path", "Error_Path") and value:
            super().__setattr__(name, re.sub("^[^/]*:/", "/", str(value)))  # without PBS's host
        else:
            super().__setattr__(name, value)

    def in_ms_mom(self) -> bool:
        return self._first_host

    def is_checkpointed(self) -> bool:
        return False

    def rerun(self) -> None:
        vars(self)["_fate"] = "rerun"

    def delete(self) -> None:
        vars(self)["_fate"] = "delete"

    def stdout_file(self) -> str:
        return self._appendix("stdout")

    def stderr_file(self) -> str:
        return self._appendix("stderr")

    _stdout_file = property(stdout_file)
    _stderr_file = property(stderr_file)

    def _appendix(self, stream: str) -> str:
        """Root must not open a path that the user chose, so the hook gets a file whose text is added as the user."""
        if stream not in self._appendices:
            path = f"{stream}.{os.getpid()}"
            self._appendices[stream] = os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)
            os.unlink(path)
        return f"/proc/{os.getpid()}/fd/{self._appendices[stream]}"


class queue(_Object):
    """Only its name is known until a hook reads more."""

    _kind = "queue"

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and not self._shown:
            self._shown.update(_link.lookup("queue", self.name).get(self.name, {}))
        return super().__getattr__(name)

    def _read(self, name: str, shown: Any) -> Any:
        if name == "queue_type" and shown:
            return _constants.QUEUE_TYPES[shown.lower()]
        return super()._read(name, shown)

    def jobs(self) -> Iterator[job]:
        return server().jobs(qname=self.name)

    def job(self, jobid: str) -> Optional[job]:
        found = server().job(jobid)
        return found if found is not None and found.queue == self else None


vnode_changes: Dict[str, Record] = {}
vnode_labels: Dict[str, Changes] = {}


class vnode(_Object):
    _kind = "vnode"

    def _read(self, name: str, shown: Any) -> Any:
        if name == "resources_available":
            return pbs_resource(name, shown or {}, vnode_labels.setdefault(self.name, {}))
        if name == "state":
            return sum(_constants.VNODE_STATES.get(word, ("", 0))[1] for word in (shown or "").split(","))
        return super()._read(name, shown)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("state", "comment"):
            raise BadAttributeValueError(f"a hook can set a vnode's state, comment and resources_available in Kerf, but not {name}")
        change = vnode_changes.setdefault(self.name, {})
        if name == "state":
            change["offline"] = bool(int(value) & _constants.OFFLINE)
        else:
            change["comment"] = "" if value is None else str(value)
            if self.state & _constants.OFFLINE:
                change.setdefault("offline", True)
        vars(self)[name] = value


class resv(_Object):
    _kind = "reservation"

    def __init__(self, name: str, shown: Optional[Record] = None, changes: Optional[Changes] = None) -> None:
        super().__init__(name, shown, changes)
        vars(self)["resvid"] = name


T = TypeVar("T", bound=_Object)


def _all(kind: Type[T], name: str = "") -> Iterator[T]:
    return (kind(found, shown) for found, shown in _link.lookup(kind._kind, name).items())


def _one(kind: Type[T], name: object) -> Optional[T]:
    return next(_all(kind, str(name)), None) if name else None


# Within the class below, its methods hide these names.
_Job = job
_Queue = queue
_Vnode = vnode
_Resv = resv


class server(_Object):
    _kind = "server"

    def __init__(self) -> None:
        super().__init__(_link.server_name)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and not self._shown:
            self._shown.update(next(iter(_link.lookup("server").values())))
        return super().__getattr__(name)

    def queue(self, name: object) -> Optional[_Queue]:
        return _one(_Queue, str(name).partition("@")[0])

    def queues(self) -> Iterator[_Queue]:
        return _all(_Queue)

    def vnode(self, name: object) -> Optional[_Vnode]:
        """A host of several vnodes answers to its own name too, as PBS's natural vnode does."""
        found = _one(_Vnode, name)
        if name and found != str(name):
            return next((_Vnode(host, shown) for host, shown in _link.lookup("node", str(name)).items()), None)
        return found

    def vnodes(self) -> Iterator[_Vnode]:
        return _all(_Vnode)

    def job(self, jobid: object) -> Optional[_Job]:
        return _one(_Job, jobid)

    def jobs(self, qname: Optional[str] = None, username: Optional[str] = None) -> Iterator[_Job]:
        for found in _all(_Job):
            if qname in (None, found.queue) and username in (None, text(found.Job_Owner).rpartition("@")[0]):
                yield found

    def resv(self, resvid: object) -> Optional[_Resv]:
        return _one(_Resv, resvid)

    def resvs(self) -> Iterator[_Resv]:
        return _all(_Resv)

    def scheduler_restart_cycle(self) -> None:
        """Kerf's scheduler looks again after every change, so there is nothing to ask for."""
