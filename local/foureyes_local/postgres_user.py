"""Who the private Postgres runs as. It refuses root, so root borrows an unprivileged user."""

import os
import pwd
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from foureyes.errors import Unavailable

_SHARED_FOLDER = Path("/var/lib/foureyes-postgres")


@dataclass(frozen=True)
class ServerUser:
    """The current user, unless `borrowed` names another."""

    borrowed: pwd.struct_passwd | None = None

    @classmethod
    def choose(cls, data: Path | None = None) -> Self:
        """Existing `data` keeps its owner, even if a better user has been added to the machine since."""
        if os.geteuid() != 0:
            return cls()
        users = {user.pw_name: user for user in pwd.getpwall() if user.pw_uid != 0}
        owner = data.stat().st_uid if data and data.exists() else None
        owners = [name for name, user in users.items() if user.pw_uid == owner]
        for name in (*owners, "postgres", "nobody"):
            if name in users:
                return cls(users[name])
        raise Unavailable(
            "Postgres will not run as root, and this machine has no user `postgres` or `nobody`. "
            "Add one, or run foureyes as another user."
        )

    def spawn(
        self, command: Sequence[str | Path], *, output: IO[bytes] | None = None, keep: Sequence[int] = ()
    ) -> subprocess.Popen[bytes]:
        """Start `command` in a session of its own, where a terminal's Ctrl-C does not reach it."""
        # The caller's PG* settings and secrets are no business of the server's.
        inherited = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output or subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            cwd="/",
            env={"LC_ALL": "C"} | {name: os.environ[name] for name in inherited if name in os.environ},
            pass_fds=keep,
            start_new_session=True,
            user=self.borrowed.pw_uid if self.borrowed else None,
            group=self.borrowed.pw_gid if self.borrowed else None,
            extra_groups=[] if self.borrowed else None,
        )

    def can_reach(self, path: Path) -> bool:
        """Whether this user may enter the folder or run the program. The kernel knows, ACLs and all."""
        if self.borrowed is None:
            return os.access(path, os.X_OK)
        return self.spawn(["/bin/sh", "-c", 'test -x "$1"', "sh", path]).wait() == 0

    def make_private_folder(self, path: Path) -> None:
        path.mkdir(mode=0o700)
        if self.borrowed:
            os.chown(path, self.borrowed.pw_uid, self.borrowed.pw_gid)

    def make_passage(self, path: Path) -> None:
        """Make a new folder that stays ours, and that this user can pass through."""
        path.mkdir(mode=0o700)
        if self.borrowed:
            os.chown(path, -1, self.borrowed.pw_gid)
            path.chmod(0o710)


def shared_folder() -> Path:
    """Where root keeps what the borrowed user could not reach in its proper place."""
    try:
        _SHARED_FOLDER.mkdir()
        _SHARED_FOLDER.chmod(0o711)
    except FileExistsError:
        pass
    except OSError as error:
        raise Unavailable(
            f"As root, Postgres runs as an unprivileged user and needs {_SHARED_FOLDER}, which cannot be "
            f"made: {error.strerror}. Run foureyes as another user."
        ) from None
    return _SHARED_FOLDER
