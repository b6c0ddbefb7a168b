"""The worker's channel to its daemon: a line of JSON each way."""

import json
import os
import threading
from typing import Any, BinaryIO, Dict, List

from ._errors import ServerUnavailableError

Record = Dict[str, Any]

attribute_names: Dict[str, List[str]] = {}  # by kind of object
server_name = ""
resource_types: Dict[str, str] = {}
_reader: BinaryIO
_writer: BinaryIO
_turn = threading.RLock()


def connect(descriptor: int) -> None:
    global _reader, _writer
    _reader, _writer = os.fdopen(descriptor, "rb"), os.fdopen(descriptor, "wb", closefd=False)


def send(message: Record) -> None:
    with _turn:
        _writer.write(json.dumps(message).encode() + b"\n")
        _writer.flush()


def receive() -> Record:
    line = _reader.readline()
    if not line:
        raise EOFError
    message: Record = json.loads(line)
    return message


def lookup(kind: str, name: str = "") -> Dict[str, Record]:
    """Return the object of that name if there is one, or without a name all."""
    with _turn:
        send({"lookup": {"object": kind, "name": name}})
        reply = receive()
    if reply.get("error"):
        raise ServerUnavailableError(reply["error"])
    records: Dict[str, Record] = reply["records"]
    return records
