"""The first administrators, a key for each of an app's roles, and its workflows. It can be repeated.

It holds both administrators' keys, so there are no four eyes until each has been handed to its own person
and rotated. Once the file KEYS/admin/handed-over says so, it does nothing. It has no signing key, so it
leaves a tenant that requires signatures to that tenant's administrators.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TextIO

from foureyes.client.client import Client
from foureyes.errors import Conflict, InvalidInput, Unauthenticated
from foureyes.workflow.loading import load_app
from foureyes_host.bootstrap import bootstrap
from foureyes_host.settings import HostSettings
from foureyes_local.deployment.first_secrets import FOLDERS
from foureyes_local.private_files import replacing
from foureyes_local.publishing import REASON, publish_all

_ADMINS = {"ops/admin": "token", "ops/admin2": "token2"}


async def set_up(keys: Path, reference: str, tenants: Sequence[str], *, notifier: bool) -> None:
    handed_over = keys / "admin" / "handed-over"
    if handed_over.exists():
        return
    app = load_app(reference)
    if taken := set(app.roles) & {"admin", "notifier", *FOLDERS}:
        raise InvalidInput(f"{keys / min(taken)} is for another secret. Rename the role '{min(taken)}'.")
    grants = {role: f"worker:{role}" for role in (*app.roles, "audit")}
    if notifier:
        grants["notifier"] = "notifier"

    one, other = await _administrators(keys / "admin", tenants)
    try:
        async with Client(token=one) as admin, Client(token=other) as second:
            signed = [it for it in tenants if (await admin.for_tenant(it).get_rules()).get("signed")]
            for role, grant in grants.items():
                if not (path := keys / role / "token").exists():
                    if signed:
                        raise Conflict(
                            f"{signed[0]} requires signatures, so this job cannot make a key for the role "
                            f"'{role}'. Have two administrators make it, and put its token in {path}."
                        )
                    with _token_file(path) as file:
                        key = await admin.create_key(f"worker/{role}", [grant], tenants=tenants)
                        if key.change:
                            await second.second(key.change, reason=REASON)
                        print(key.token, file=file)
            for tenant in tenants:
                if tenant in signed:
                    print(f"{tenant} requires signatures, so its administrators publish its workflows.")
                    continue
                await publish_all(admin.for_tenant(tenant), second.for_tenant(tenant), app.definitions())
    except Unauthenticated as error:
        raise Unauthenticated(
            f"{error} If people now hold the administrators' keys, make the file {handed_over}."
        ) from None


async def _administrators(folder: Path, tenants: Sequence[str]) -> list[str]:
    paths = [folder / name for name in _ADMINS.values()]
    if not paths[0].exists():
        with _token_file(paths[0]) as one, _token_file(paths[1]) as other:
            tokens = await bootstrap(HostSettings.load().database_url, tenants, list(_ADMINS))
            for file, token in zip((one, other), tokens.values(), strict=True):
                print(token, file=file)
    return [path.read_text() for path in paths]


def _token_file(path: Path) -> AbstractContextManager[TextIO]:
    """Enter this before the key is made: a token that cannot be written cannot be had again."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return replacing(path)
