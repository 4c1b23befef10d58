"""A private Postgres's files: where they live, who holds them, and how they are first made.

    owner.lock    held by the process that started the server
    server.lock   held by every Postgres process, so it is free only when the last has gone
    postgres.log
    data/

The kernel drops both locks when their holders die, so neither can go stale.
"""

import fcntl
import os
import secrets
import shutil
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from foureyes.errors import Conflict, Unavailable
from foureyes_local.postgres_user import ServerUser, shared_folder

SCRATCH_PREFIX = "foureyes-pg-"

_ORPHAN_SECONDS = 60


@dataclass(frozen=True)
class Cluster:
    path: Path

    @classmethod
    def within(cls, folder: Path) -> Self:
        """`folder/cluster`, which is a link to a reachable place if the server's user cannot get there."""
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / "cluster"
        if not os.path.lexists(path):
            user = ServerUser.choose()
            with suppress(FileExistsError):
                if user.borrowed and not user.can_reach(folder):
                    _link_to_shared_folder(path, user)
                else:
                    user.make_passage(path)
        if not path.exists():
            raise Unavailable(
                f"The database of {folder} was kept in {path.readlink()}, which is gone. "
                f"Restore it, or delete {path} to start with an empty database."
            )
        return cls(path.resolve())

    @property
    def data(self) -> Path:
        return self.path / "data"

    @property
    def major(self) -> int | None:
        """The version of Postgres that wrote the data, if there is any."""
        return int((self.data / "PG_VERSION").read_text()) if self.data.exists() else None

    @contextmanager
    def locked(self) -> Iterator[int]:
        """Be the only owner, with no server running. Yields the lock that Postgres is to inherit."""
        with self._open("owner.lock") as owner, self._open("server.lock") as server:
            if not _lock(owner):
                raise Conflict(
                    f"The database in {self.path} is in use by another foureyes process. "
                    "Stop that one, or use another folder."
                )
            self._outlast_orphan(server)
            yield server.fileno()

    def initialise(self, user: ServerUser, binaries: Path, lock: int, *, durable: bool) -> None:
        """Make `data`. It appears whole, so a start that was cut short leaves nothing to trip over."""
        draft = self.path / "data.draft"
        shutil.rmtree(draft, ignore_errors=True)
        user.make_private_folder(draft)
        options = ["--username=postgres", "--encoding=UTF8", "--locale=C", "--auth=trust"]
        if not durable:
            options.append("--no-sync")
        with self.open_log() as log:
            initdb = user.spawn([binaries / "initdb", "-D", draft, *options], output=log, keep=[lock])
        try:
            if initdb.wait() != 0:
                raise Unavailable(f"Postgres could not create a database in {self.path}: {self.log_tail()}")
        finally:
            initdb.terminate()
            initdb.wait()
        draft.rename(self.data)

    def is_served_by(self, pid: int) -> bool:
        lines = self._pid_file()
        return lines[:1] == [str(pid)] and lines[7:8] == ["ready"]

    def open_log(self) -> IO[bytes]:
        return self._open("postgres.log")

    def log_tail(self) -> str:
        with self.open_log() as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 2000))
            return " ".join(log.read().decode(errors="replace").splitlines()[-4:])

    def _outlast_orphan(self, lock: IO[bytes]) -> None:
        deadline = time.monotonic() + _ORPHAN_SECONDS
        if not _lock(lock):
            if pid := self._last_server():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGINT)
            while not _lock(lock):
                if time.monotonic() > deadline:
                    raise Unavailable(f"An earlier Postgres on {self.data} will not stop. End it, and retry.")
                time.sleep(0.02)
        # Postgres would take a zombie, or a stranger with the same pid, for a live server.
        if self._last_server():
            (self.data / "postmaster.pid").unlink()

    def _last_server(self) -> int | None:
        """The pid on file, if it is of a server that we started. One started by hand is left alone."""
        lines = self._pid_file()
        ours = len(lines) > 4 and Path(lines[4]).parent.name.startswith(SCRATCH_PREFIX)
        return int(lines[0]) if ours else None

    def _pid_file(self) -> list[str]:
        try:
            text = (self.data / "postmaster.pid").read_text(errors="replace")
        except FileNotFoundError:
            return []
        return [line.strip() for line in text.splitlines()]

    def _open(self, name: str) -> IO[bytes]:
        return open(self.path / name, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600))


def _link_to_shared_folder(link: Path, user: ServerUser) -> None:
    target = shared_folder() / f"cluster-{secrets.token_hex(8)}"
    user.make_passage(target)
    try:
        # Deleting the folder leaves this behind, and the way back shows whose it was.
        (target / "belongs-to").symlink_to(link.parent)
        link.symlink_to(target)
    except OSError:
        shutil.rmtree(target)
        raise


def _lock(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
