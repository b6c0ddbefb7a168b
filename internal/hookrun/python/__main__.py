"""The warm interpreter. It runs no hook itself: it forks a worker for each event, so no state is carried over.

This code runs on Python 3.6, which is RHEL 8's.
"""

import array
import contextlib
import gc
import importlib
import os
import select
import signal
import socket
import sys
from typing import Dict, List

import kerf_worker

CONTROL, ARCHIVE = 3, 4
# Importing these would cost a hook more than all the rest of its run.
PRELOADED = ("datetime", "grp", "math", "pwd", "re", "shutil", "subprocess", "time", "traceback", "_strptime")


def receive_descriptors(control: socket.socket) -> List[int]:
    """Return the next worker's channel and output, or nothing once the daemon has gone."""
    descriptors = array.array("i")
    _, ancillary, _, _ = control.recvmsg(1, socket.CMSG_SPACE(2 * descriptors.itemsize), socket.MSG_CMSG_CLOEXEC)
    for _, _, data in ancillary:
        descriptors.frombytes(data)
    return list(descriptors)


def report_deaths(channels: Dict[int, int]) -> None:
    while channels:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == 0:
            return
        if pid in channels:
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, fileno=channels.pop(pid)) as channel:
                channel.send(b'\n{"died":%d}\n' % status, socket.MSG_DONTWAIT)


def serve(control: socket.socket) -> None:
    channels: Dict[int, int] = {}
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake)
    while True:
        ready, _, _ = select.select([control.fileno(), woken], [], [])
        if woken in ready:
            os.read(woken, 4096)
            report_deaths(channels)
            continue
        descriptors = receive_descriptors(control)
        if not descriptors:
            break
        channel, output = descriptors
        pid = os.fork()
        if pid == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (control.detach(), woken, wake, *channels.values()):
                os.close(inherited)
            kerf_worker.work(channel, output)
        channels[pid] = channel
        os.close(output)
    for pid in channels:
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


def main() -> None:
    for name in PRELOADED:
        importlib.import_module(name)
    compile("pass", "", "exec")  # the first call builds all the types of the syntax tree
    del sys.path[0]
    os.close(ARCHIVE)
    if hasattr(gc, "freeze"):
        gc.freeze()  # a collection in a worker would copy every page
    serve(socket.socket(socket.AF_UNIX, fileno=CONTROL))


main()
