"""Runs the command in forks of one process that has imported it, which saves most of each call's time.

Each call still has a process, an environment, a folder, streams and an exit status of its own.
"""

import atexit
import gc
import json
import os
import subprocess
import sys
import tempfile
import threading
from functools import cache
from importlib import import_module
from pathlib import Path

_IMPORTED = ("foureyes_cli.commands", "foureyes_workers.process", "rich.table")
_READ_AT_START = ("PYTHON", "LANG", "LC_", "GRPC_", "TZ")
_STREAMS = ("stdin", "stdout", "stderr")
_busy = threading.Lock()


def run(command, env=None, cwd=None, **others):
    """As `subprocess.run` with captured text, which it falls back on for what a fork cannot do."""
    environment = {name: os.fspath(it) for name, it in (os.environ if env is None else env).items()}
    if others or _at_start(environment) != _at_start(_server().environment) or not _busy.acquire(False):
        return subprocess.run(command, capture_output=True, text=True, env=env, cwd=cwd, **others)
    try:
        with tempfile.TemporaryDirectory(prefix="foureyes-streams-") as streams:
            arguments = [os.fsdecode(it) for it in command[command.index("foureyes_cli") + 1 :]]
            call = [arguments, environment, os.path.abspath(cwd or "."), streams]
            print(json.dumps(call), file=_server().stdin, flush=True)
            status = int(_server().stdout.readline())
            said = [Path(streams, name).read_text() for name in _STREAMS[1:]]
            return subprocess.CompletedProcess(command, status, *said)
    except BaseException:  # After a test's timeout, the next call would be given this one's status.
        _server().kill()
        _server.cache_clear()
        raise
    finally:
        _busy.release()


def _at_start(environment):
    return {name: it for name, it in environment.items() if name.startswith(_READ_AT_START)}


@cache
def _server():
    server = subprocess.Popen(
        [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    server.environment = dict(os.environ)
    atexit.register(server.communicate)
    return server


def _serve():
    """Returns only in a fork, with its call."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # as the command does before it imports gRPC
    for module in _IMPORTED:
        import_module(module)
    gc.freeze()
    for line in sys.stdin:
        if not (pid := os.fork()):
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
    sys.exit()


def _become(arguments, environment, folder, streams):
    for number, name in enumerate(_STREAMS):
        os.dup2(os.open(Path(streams, name), os.O_RDWR | os.O_CREAT), number)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.path.insert(0, folder)  # as `python -m` does
    sys.argv[1:] = arguments
    import_module("foureyes_cli.main").main()


if __name__ == "__main__":
    _become(*_serve())
