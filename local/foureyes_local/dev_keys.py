"""The dev stack's tenants and keys. Each key is made once, and kept in the stack's folder."""

import asyncio
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from foureyes.client.blocking import BlockingClient
from foureyes.errors import Conflict, InvalidInput, Refused, Unauthenticated
from foureyes.signing.private_keys import SigningKey
from foureyes.workflow.definition import Definition
from foureyes_host.bootstrap import bootstrap
from foureyes_host.store.migrate import migrate
from foureyes_local import signed
from foureyes_local.host_role import as_host
from foureyes_local.identities import TENANTS, samples, workers
from foureyes_local.private_files import replacing
from foureyes_local.publishing import REASON, publish_all

# A worker's key spans both tenants, so no tenant's own administrator could make it.
_FOUNDERS = ("dev/admin", "dev/admin2")


class DevKeys:
    def __init__(self, path: Path, tenants: tuple[str, ...] = TENANTS) -> None:
        self._tenants = tenants
        self._path = path
        self._tokens: dict[str, str] = {}

    @property
    def samples(self) -> dict[str, str]:
        return {it.principal: self._tokens[it.principal] for it in samples()}

    @property
    def founders(self) -> list[str]:
        return [self._tokens[name] for name in _FOUNDERS]

    def worker(self, role: str) -> str:
        return self._tokens[f"worker/{role}"]

    @property
    def signing_keys(self) -> dict[str, Path]:
        """The files of those who decide. They exist once `make_signing_keys` has made them."""
        deciders = [it.principal for it in samples() if signed.DECIDERS.intersection(it.roles)]
        return {it: self._path.parent / "signing" / it.replace("/", "-") for it in (*deciders, *_FOUNDERS)}

    def make_signing_keys(self, trust_file: Path) -> None:
        for path in self.signing_keys.values():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            if not path.exists():
                SigningKey.generate().save(path)
        keys = {name: SigningKey.load(path) for name, path in self.signing_keys.items()}
        with replacing(trust_file) as file:
            file.write(signed.trust_text(TENANTS, keys, [it for it in self._tenants if it not in TENANTS]))

    def client(self, address: str, principal: str, tenant: str = "") -> BlockingClient:
        key = it if (it := self.signing_keys[principal]).exists() else None
        return BlockingClient(address, self._tokens[principal], tenant=tenant, signing_key=key)

    def _publishers(self, address: str, tenant: str) -> list[str]:
        """The tenant's own two administrators. The founders stand in for any whose key has been ended."""
        names, able = (*signed.roots_of(tenant), *_FOUNDERS), list[str]()
        for name in names:
            with self.client(address, name, tenant) as client, suppress(Unauthenticated, Refused):
                client.get_rules()
                able.append(name)
            if len(able) == 2:
                return able
        raise Conflict(
            f"Fewer than two of {', '.join(names)} still have their keys, so the stack cannot publish its "
            "workflows. Pass another --dir."
        )

    def publish(self, address: str, definitions: Sequence[Definition], *, is_signed: bool) -> list[str]:
        """Gives the tenants that it left alone, since people have made them require their own signatures."""
        left = []
        for tenant in TENANTS:
            admin, second = (self.client(address, it, tenant) for it in self._publishers(address, tenant))
            with admin, second:
                if not is_signed and admin.get_rules()["signed"]:
                    left.append(tenant)
                    continue
                if not is_signed:
                    admin._run(publish_all(admin._client, second._client, definitions))
                    continue
                own = [it for it in self.signing_keys if it.startswith(f"{tenant}/") or it in _FOUNDERS]
                people = {
                    it: SigningKey.load(self.signing_keys[it]) for it in (*signed.roots_of(tenant), *own)
                }
                admin._run(signed.require_signatures(admin._client, second._client, people, definitions))
        return left

    def prepare_database(self, url: str, *, is_private: bool) -> str:
        """Migrate it, and make its first administrators unless an earlier start has. Gives the host's URL."""
        # In a thread, because the caller's may be running an event loop.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, self._prepare(url, is_private)).result()

    async def _prepare(self, url: str, is_private: bool) -> str:
        await migrate(url)
        try:
            self._tokens = await bootstrap(url, self._tenants, _FOUNDERS)
        except Conflict:
            self._load()
        else:
            self._save()
        return await as_host(url) if is_private else url

    def issue(self, address: str, roles: Sequence[str]) -> None:
        """Make whichever of the sample identities and these roles' workers have no key yet."""
        one, other = (self.client(address, it) for it in _FOUNDERS)
        with one, other:
            self._issue(one, other, roles)

    def _issue(self, founder: BlockingClient, second: BlockingClient, roles: Sequence[str]) -> None:
        try:
            founder.whoami()
        except Unauthenticated:
            raise self._foreign_database() from None
        try:
            for it in (*samples(), *workers(roles, self._tenants)):
                if it.principal not in self._tokens:
                    key = founder.create_key(
                        it.principal, it.roles, groups=it.groups, tenants=it.tenants, confined=it.confined
                    )
                    if key.change:
                        second.second(key.change, reason=REASON)
                    assert key.token is not None
                    self._tokens[it.principal] = key.token
        finally:
            self._save()

    def _load(self) -> None:
        try:
            self._tokens = json.loads(self._path.read_bytes())
        except FileNotFoundError:
            raise self._foreign_database() from None
        except ValueError:
            raise InvalidInput(f"{self._path} is damaged. Restore it, or pass another --dir.") from None

    def _save(self) -> None:
        with replacing(self._path) as file:
            json.dump(self._tokens, file, indent=2)

    def _foreign_database(self) -> Conflict:
        return Conflict(
            f"The database has the tenant {' or '.join(TENANTS)} already, and {self._path} does not hold its "
            "keys. Use the --dir that first set it up, or an empty database."
        )
