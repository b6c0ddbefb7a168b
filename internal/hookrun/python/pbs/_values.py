"""The types of attributes and resources."""

import functools
import math
import re
from typing import Any, Dict, List, Mapping, Optional, Union

from ._errors import BadAttributeValueError, BadResourceValueError


class text(str):
    """An attribute that PBS wraps in a type of its own. Hooks read it with repr() as often as with str()."""

    def __repr__(self) -> str:
        return str(self)


_SIZE = re.compile(r"(\d+)([kmgtp]?)([bw]?)")
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40, "p": 1 << 50}


@functools.total_ordering
class size:
    """An amount of memory, such as size("4gb"). It compares with sizes and with numbers of bytes."""

    def __init__(self, value: object) -> None:
        parts = _SIZE.fullmatch(str(value).strip().lower())
        if not parts:
            raise BadResourceValueError(f"{value!r} is no size; write one such as 4gb")
        number, self._unit, word = parts.groups()
        self._bytes = int(number) * _UNITS[self._unit] * (8 if word == "w" else 1)
        self._text = number + self._unit + (word or "b")

    def __repr__(self) -> str:
        return self._text

    def __int__(self) -> int:
        return self._bytes

    def __hash__(self) -> int:
        return hash(self._bytes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (size, int)) and self._bytes == int(other)

    def __lt__(self, other: Union["size", int, str]) -> bool:
        return self._bytes < size(other)._bytes

    def __add__(self, other: Union["size", int, str]) -> "size":
        return self._combined(size(other), 1)

    __radd__ = __add__

    def __sub__(self, other: Union["size", int, str]) -> "size":
        return self._combined(size(other), -1)

    def _combined(self, other: "size", sign: int) -> "size":
        unit = min((part._unit for part in (self, other) if part._bytes), key=_UNITS.__getitem__, default="")
        return size(f"{(self._bytes + sign * other._bytes) // _UNITS[unit]}{unit}b")


def size_to_kbytes(value: object) -> int:
    return -(-int(size(value)) // 1024)


_DURATION = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:\.\d*)?)")


class duration(int):
    """A number of seconds, such as duration("02:00:00") or duration(7200)."""

    def __new__(cls, value: object) -> "duration":
        parts = _DURATION.fullmatch(str(value).strip())
        if not parts:
            raise BadResourceValueError(f"{value!r} is no duration; write [[HH:]MM:]SS")
        hours, minutes, seconds = parts.groups("0")
        made = super().__new__(cls, int(hours) * 3600 + int(minutes) * 60 + int(float(seconds) + 0.5))
        made.duration_str = parts.group()
        return made

    duration_str: str

    def __str__(self) -> str:
        return self.duration_str


_CHUNK = re.compile(r"(\d+|[\w.-]+=[^:]+)(:[\w.-]+=[^:]+)*")
_QUOTED = re.compile("\"[^\"]*\"|'[^']*'")
Increment = Union[int, str]


class select(text):
    """A job's chunks: [N:]resource=value[:...][+...]."""

    def __init__(self, value: object) -> None:
        if not all(_CHUNK.fullmatch(chunk) for chunk in _QUOTED.sub("_", self).split("+")):
            raise BadResourceValueError(f"{value!r} is no select; write [N:]resource=value[:...][+...]")

    def increment_chunks(self, increment: Union[Increment, Mapping[int, Increment]]) -> "select":
        """Add a number or a percentage to each count. The job's very first chunk does not grow."""
        grown = []
        for i, chunk in enumerate(self.split("+")):
            head, colon, rest = (chunk if chunk.split(":")[0].isdigit() else "1:" + chunk).partition(":")
            step = str(increment if isinstance(increment, (int, str)) else increment.get(i, 0))
            growing = int(head) - (i == 0)
            extra = math.ceil(growing * float(step[:-1]) / 100) if step.endswith("%") else int(step)
            grown.append(f"{int(head) + (extra if growing else 0)}{colon}{rest}")
        return select("+".join(grown))


_PLACE = re.compile(r"free|pack|scatter|vscatter|shared|excl|exclhost|group=[\w.-]+")


class place(text):
    """How a job's chunks are spread and shared."""

    def __init__(self, value: object) -> None:
        if not all(_PLACE.fullmatch(part) for part in self.split(":")):
            raise BadResourceValueError(f"{value!r} is no place; write one such as scatter:excl")


class hold_types(text):
    """Letters of u, o and s, or n for none."""

    def __add__(self, other: str) -> "hold_types":
        return hold_types("".join(hold for hold in "uos" if hold in self or hold in other) or "n")

    def __sub__(self, other: str) -> "hold_types":
        return hold_types("".join(hold for hold in "uos" if hold in self and hold not in other) or "n")


class vchunk:
    """What a job holds on one vnode."""

    def __init__(self, chunk: str) -> None:
        self.vnode_name, *resources = chunk.strip("()").split(":")
        self.chunk_resources = _NoneIfUnset()
        for resource in resources:
            name, _, value = resource.partition("=")
            kind = "long" if value.isdigit() else "size" if _SIZE.fullmatch(value) else "string"
            self.chunk_resources[name] = of_type(kind, value)


class _NoneIfUnset(Dict[str, Any]):
    def __missing__(self, _: str) -> None:
        return None


class exec_vnode(text):
    """Where a job runs."""

    @property
    def chunks(self) -> List[vchunk]:
        return [vchunk(chunk) for chunk in self.split("+")]


class pbs_env(Dict[str, Optional[str]]):
    """Variables. Setting one to None removes it."""

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.items() if value is not None)


def pbs_bool(value: object) -> bool:
    word = str(value).lower()
    if word not in ("true", "t", "y", "yes", "1", "false", "f", "n", "no", "0"):
        raise BadAttributeValueError(f"{value!r} is neither True nor False")
    return word[0] in "ty1"


_TYPES: Dict[str, Any] = {
    "long": int, "float": float, "size": size, "duration": duration, "boolean": pbs_bool,
    "select": select, "place": place, "exec_vnode": exec_vnode, "hold_types": hold_types,
}  # fmt: skip


def of_type(kind: str, shown: object) -> Any:
    """A value that does not parse stays text. The server refuses it once the hooks have run."""
    try:
        return _TYPES.get(kind, text)(shown)
    except ValueError:
        return text(shown)


def typed(value: object) -> str:
    """Return a value as a user would type it."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, (list, tuple)):
        return ",".join(map(str, value))
    return str(value)
