"""One run of one hook, in a process of its own."""

import contextlib
import json
import os
import sys
import traceback
from typing import Any, Dict

import pbs
from pbs import _event, _link


def work(channel: int, output: int) -> None:
    """Never returns. All that can be done before the event arrives is."""
    try:
        os.setsid()
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        _link.connect(channel)
        _link.send({"pid": os.getpid()})
        program = _link.receive()
        _link.attribute_names.update(program["names"])
        os.environ.update(program["env"])
        pbs.pbs_conf.update(program["conf"])
        sys.argv = [program["hook"]]
        me = os.getpid()
        reply = run(program["source"], program["hook"])
        sys.stdout.flush()
        sys.stderr.flush()
        if os.getpid() == me:  # not a process that the hook forked
            os.closerange(1, 3)
            _link.send(reply)
            _link.receive()  # keeps the process id from reuse until the daemon has killed the group
    except EOFError:
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def run(source: str, name: str) -> Dict[str, Any]:
    try:
        code = compile(source, name, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        _link.receive()
        return {"error": f"is not valid Python {sys.version_info[0]}.{sys.version_info[1]}: {error}"}
    rehearse()
    event = _event.begin(_link.receive())
    if event._told.get("config_file"):
        pbs.hook_config_filename = os.environ["PBS_HOOK_CONFIG_FILE"] = event._told["config_file"]
    scope: Dict[str, Any] = {"pbs": pbs}  # as in PBS, __name__ is then "builtins"
    try:
        try:
            exec(code, scope)
        except SystemExit as stop:
            if stop.code and not event._decided:
                return {"error": f"called exit({stop.code!r}) without accept() or reject()"}
        finally:
            flush_files(scope)
        if "__main__" in source and not event._seen:
            pbs.logmsg(pbs.LOG_WARNING, 'the hook never asked for its event; as in PBS, its __name__ is "builtins"')
        return {"answer": event._answer()}
    except BaseException as error:
        return {"error": "encountered an exception" + describe(error, name)}


REHEARSAL = """{"alarm": 1, "resources": {"walltime": "duration", "mem": "size", "ncpus": "long"}, "input": {
"event": "queuejob", "hook": "", "job": {"Job_Name": "", "Variable_List": {"A": ""},
"Resource_List": {"select": "1:ncpus=1", "mem": "1gb", "ncpus": 1}}}}"""


def rehearse() -> None:
    """A forked process pays for each page that it first touches. This pays for most before the event comes."""
    event = _event.begin(json.loads(REHEARSAL.encode()))
    event.job.Job_Name = str(event.job.Variable_List) + event.job.queue
    event.job.Resource_List["walltime"] = pbs.duration("1:00")
    with contextlib.suppress(SystemExit):
        event.accept()
    json.dumps(event._answer()).encode()
    _link.resource_types.clear()


def describe(error: BaseException, name: str) -> str:
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == name]
    where = f" on line {lines[-1]}" if lines else ""
    return f"{where}: {type(error).__name__}: {error}"


def flush_files(scope: Dict[str, Any]) -> None:
    """A worker ends without Python's clean-up, which would write out the files that a hook left open."""
    for value in list(scope.values()):
        if type(value).__module__ == "_io" and not value.closed and value.writable():
            value.flush()
