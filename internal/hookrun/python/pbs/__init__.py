"""What a PBS hook imports, as Kerf provides it."""

import os
import sys
from types import ModuleType
from typing import Any, Dict, Optional

from . import _constants, _event, _values
from ._constants import LOG_DEBUG, LOG_ERROR, LOG_WARNING
from ._errors import (
    BadAttributeValueError,
    BadAttributeValueTypeError,
    BadResourceValueError,
    BadResourceValueTypeError,
    EventIncompatibleError,
    UnsetAttributeNameError,
    UnsetResourceNameError,
)
from ._objects import job, pbs_resource, queue, resv, server, vnode
from ._values import duration, exec_vnode, hold_types, pbs_bool, pbs_env, place, select, size, size_to_kbytes, vchunk

globals().update(_constants.by_name())

# The server checks these when they are set, as it checks any request.
acl = args = checkpoint = depend = email_list = exec_host = group_list = join_path = keep_files = _values.text
mail_points = name = path = path_list = project = sandbox = software = staging_list = user_list = version = _values.text
pbs_int = priority = int
pbs_float = float
pbs_str = str

hook_config_filename: Optional[str] = None
pbs_conf: Dict[str, str] = {}


def event() -> _event.Event:
    _event.current._seen = True
    return _event.current


def logmsg(level: int, message: object) -> None:
    """Write to the daemon's log."""
    _event.log(_constants.LOG_LEVELS.get(level, "info"), message)


def logjobmsg(jobid: str, message: object) -> None:
    _event.log("info", f"{jobid}: {message}")


def get_local_nodename() -> str:
    """Return the name by which the cluster knows this host."""
    return str(_event.current._told.get("host") or os.uname().nodename.partition(".")[0])


def get_pbs_conf() -> Dict[str, str]:
    """Commands lie in PBS_EXEC/bin, and PBS_HOME is a folder that hooks may write in."""
    return pbs_conf


def __getattr__(missing: str) -> Any:
    raise UnsetAttributeNameError(f"Kerf's pbs module has no {missing!r}")


class _Module(ModuleType):
    """Python 3.6 does not look for a module's __getattr__."""

    def __getattr__(self, missing: str) -> Any:
        return __getattr__(missing)


sys.modules[__name__].__class__ = _Module
