"""A real Postgres as our own child process: durable, with no TCP, and for this user alone."""

import os
import re
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Self
from urllib.parse import quote

from foureyes.errors import Conflict, Unavailable
from foureyes_local.postgres_binaries import find_binaries
from foureyes_local.postgres_cluster import SCRATCH_PREFIX, Cluster
from foureyes_local.postgres_user import ServerUser

_PORT = 5432  # It only names the socket file.
_START_SECONDS = 300  # Recovery may have all of max_wal_size to replay.
_STOP_SECONDS = 60

_SETTINGS = {
    "listen_addresses": "",
    "port": _PORT,
    "unix_socket_permissions": "0700",
    "fsync": "on",
    "synchronous_commit": "on",
    "max_connections": 200,
    "shared_buffers": "256MB",
    "max_wal_size": "2GB",
    "autovacuum_naptime": "10s",  # A queue's rows die within seconds.
    "wal_init_zero": "off",
    "jit": "off",  # Compiling a short statement takes longer than running it.
    "timezone": "UTC",
    "log_timezone": "UTC",
}

# Its input is a pipe that only the owner holds, so `read` returns when the owner dies, however it dies.
# Linux's parent-death signal would not do: it fires when the starting thread ends, and tidies nothing.
_WATCHDOG = """
read -r _
kill -INT "$1"
tries=600
while [ -e "$2/postmaster.pid" ] && kill -0 "$1" && [ $((tries -= 1)) -gt 0 ]; do sleep 0.1; done
rm -rf -- "$3"
"""


class PrivatePostgres:
    """With a `folder`, the data is kept between starts. With none, it is removed on stop.

    Whoever can enter the socket's folder is the superuser, so that folder's mode is the authentication.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = None if folder is None else folder.absolute()
        self._scratch: Path | None = None
        self._server: subprocess.Popen[bytes] | None = None
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def url(self) -> str:
        return self.url_for("postgres")

    def url_for(self, database: str) -> str:
        """For asyncpg and libpq alike. It stays the same when this object is stopped and started."""
        if self._scratch is None:
            raise Unavailable("The private Postgres has no address until it is started.")
        return f"postgresql://postgres@/{quote(database, safe='')}?host={self._scratch}/socket&port={_PORT}"

    @property
    def pid(self) -> int:
        if self._server is None:
            raise Unavailable("The private Postgres is not running. Start it first.")
        return self._server.pid

    def start(self) -> None:
        """Return once the server accepts connections."""
        if self._server is not None:
            raise Conflict("The private Postgres is already started. Stop it first.")
        with ExitStack() as undo:
            try:
                self._server = self._launch(undo)
            except OSError as error:
                raise Unavailable(f"The private Postgres could not start: {error}.") from error
            self._undo = undo.pop_all()

    def stop(self) -> None:
        """Return once the server has gone. Harmless if it is not running."""
        self._server = None
        self._undo.close()

    def discard(self) -> None:
        """Stop, and delete the data. Deleting the folder is not enough when it holds only a link."""
        self.stop()
        if self._folder is not None and (link := self._folder / "cluster").exists():
            cluster = Cluster(link.resolve())
            with cluster.locked():
                shutil.rmtree(cluster.path)
            link.unlink(missing_ok=True)

    def _launch(self, undo: ExitStack) -> subprocess.Popen[bytes]:
        kept = None if self._folder is None else Cluster.within(self._folder)
        user = ServerUser.choose(kept.data if kept else None)
        scratch = self._scratch = self._scratch or _scratch_path(user)
        user.make_passage(scratch)
        undo.callback(shutil.rmtree, scratch, ignore_errors=True)
        user.make_private_folder(scratch / "socket")

        cluster = kept or Cluster(scratch)
        if user.borrowed and not user.can_reach(cluster.path):
            raise Unavailable(
                f"As root, Postgres runs as the user `{user.borrowed.pw_name}`, who can no longer reach "
                f"{cluster.path}. Move it to where that user can, and leave a link in its place."
            )
        lock = undo.enter_context(cluster.locked())
        binaries = find_binaries(user, cluster.major)
        if cluster.major is None:
            cluster.initialise(user, binaries, lock, durable=kept is not None)

        settings = _SETTINGS | {"unix_socket_directories": scratch / "socket"}
        options = [f"--{name}={value}" for name, value in settings.items()]
        with cluster.open_log() as log:
            server = user.spawn(
                [binaries / "postgres", "-D", cluster.data, *options], output=log, keep=[lock]
            )
        undo.callback(_shut_down, server, checkpoint=kept is not None)
        watchdog = undo.enter_context(_watch(server, cluster, scratch))
        undo.callback(watchdog.kill)
        _wait_until_ready(server, cluster)
        return server


def _scratch_path(user: ServerUser) -> Path:
    """A socket's path has about 100 bytes and goes into a URL, so it never depends on the data's."""
    for base in (tempfile.gettempdir(), "/tmp", "/var/tmp"):
        if re.fullmatch(r"/[A-Za-z0-9_./-]{0,50}", base) and user.can_reach(Path(base)):
            return Path(base, SCRATCH_PREFIX + secrets.token_hex(6))
    raise Unavailable("Postgres has nowhere to put its socket. Set TMPDIR to a folder with a short path.")


def _watch(server: subprocess.Popen[bytes], cluster: Cluster, scratch: Path) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, "foureyes-watchdog", str(server.pid), cluster.data, scratch],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={"PATH": os.defpath},
        start_new_session=True,
    )


def _wait_until_ready(server: subprocess.Popen[bytes], cluster: Cluster) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not cluster.is_served_by(server.pid):
        if server.poll() is not None or time.monotonic() > deadline:
            raise Unavailable(f"Postgres did not start on {cluster.data}: {cluster.log_tail()}")
        time.sleep(0.01)


def _shut_down(server: subprocess.Popen[bytes], *, checkpoint: bool) -> None:
    """Postgres's fast shutdown, then its immediate one. Neither loses a commit."""
    for request in (signal.SIGINT, signal.SIGQUIT) if checkpoint else (signal.SIGQUIT,):
        server.send_signal(request)
        try:
            server.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            continue
        return
    server.kill()
    server.wait()
