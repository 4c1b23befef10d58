"""A dev stack's folder, which one stack holds at a time.

archives/   the hosts' place for archives
dev.json    there while the stack is up
dev.lock    the kernel drops the lock when its holders die, so it cannot go stale
keys.json   the tokens, which the host keeps only as hashes
logs/       NAME.log for each child
ready/      a file for each worker that is connected
postgres/, bank.sqlite
"""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from foureyes.errors import Conflict

_HANDOVER_SECONDS = 1.0  # After a kill -9, the guard holds the lock until it has ended the children.


@contextmanager
def locked(folder: Path) -> Iterator[int]:
    """Make the folder ready, and give the descriptor of its lock."""
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    with (folder / "dev.lock").open("a") as lock:
        deadline = time.monotonic() + _HANDOVER_SECONDS
        while not _take(lock.fileno()):
            if time.monotonic() > deadline:
                raise Conflict(f"A dev stack is already running in {folder}. Stop it, or pass another --dir.")
            time.sleep(0.02)
        for name in ("archives", "logs", "ready"):
            (folder / name).mkdir(mode=0o700, exist_ok=True)
        yield lock.fileno()


def _take(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
