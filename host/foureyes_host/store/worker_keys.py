"""Workers' keys as tenants share them: each with all its rotations, and with its offers."""

from datetime import datetime
from typing import NamedTuple

from foureyes_host.store.queries import Queries


class WorkerKey(NamedTuple):
    key_id: str
    """Of the key as it was first issued."""
    principal: str
    roles: list[str]
    tenants: list[str]
    is_rotated: bool
    offers: frozenset[tuple[str, str]]
    """Each is from one of its tenants, and to one that could join."""

    @property
    def stages(self) -> list[str]:
        return [it.partition(":")[2] for it in self.roles]

    def awaits(self, joiner: str) -> list[str]:
        """Its tenants that have not offered it to that one."""
        return [it for it in self.tenants if (it, joiner) not in self.offers]


async def load_worker_keys(db: Queries, tenant: str, now: datetime) -> list[WorkerKey]:
    """Those that serve the tenant, and those that all their tenants have offered to it."""
    keys = (
        WorkerKey(
            row["origin"],
            row["principal"],
            row["roles"],
            row["tenants"],
            row["id"] != row["origin"],
            frozenset(tuple(it.split()) for it in row["offers"]),
        )
        for row in await db.fetch("worker_keys", now)
    )
    return [it for it in keys if tenant in it.tenants or not it.awaits(tenant)]
