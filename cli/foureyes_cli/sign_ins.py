"""The tokens that `foureyes login` keeps: a private file for each host's address."""

import fcntl
import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from foureyes.errors import Unauthenticated
from foureyes_cli.tokens import SignIn
from foureyes_local.private_files import replacing


def _path(address: str) -> Path:
    config = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
    return config / "foureyes" / "sign-ins" / f"{hashlib.sha256(address.encode()).hexdigest()[:32]}.json"


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """A provider may end the whole sign-in if two commands spend one refresh token."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def _read(path: Path) -> SignIn | None:
    try:
        return SignIn(**json.loads(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError):
        raise Unauthenticated(f"{path} is damaged. Run `foureyes login` again.") from None


def _write(sign_in: SignIn) -> None:
    with replacing(_path(sign_in.address)) as file:
        json.dump(asdict(sign_in), file)


def keep(sign_in: SignIn) -> None:
    with _locked(_path(sign_in.address)):
        _write(sign_in)


def discard(address: str) -> SignIn | None:
    """Gives what was kept."""
    path = _path(address)
    with _locked(path):
        try:
            return _read(path)
        except Unauthenticated:
            return None
        finally:
            path.unlink(missing_ok=True)


def token_for(address: str) -> str | None:
    """Refreshed first, if it is about to expire."""
    path = _path(address)
    sign_in = _read(path)
    if sign_in and _is_due(sign_in):
        from foureyes_cli.device_flow import refresh  # it loads httpx, which most commands never need

        with _locked(path):
            if (sign_in := _read(path)) and _is_due(sign_in):
                sign_in = refresh(sign_in)
                _write(sign_in)
    return sign_in.access_token if sign_in else None


def _is_due(sign_in: SignIn) -> bool:
    return bool(sign_in.refresh_token) and sign_in.renew_at <= time.time()
