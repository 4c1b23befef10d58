"""A tenant's rules and halts, and the skills that its workers have advertised."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import orjson

from foureyes.ids import new_id
from foureyes.records import HOST
from foureyes.workflow.drafts import OfferedSkill
from foureyes.workflow.fit import forms_of
from foureyes.workflow.rules import Rules
from foureyes_host.store.queries import Queries, Row
from foureyes_host.store.signing import Signing


class Halt(NamedTuple):
    workflow: str
    skill: str
    by: str
    at: str
    reason: str
    """Its digest, in the tenant's chain of controls."""

    def covers(self, workflow: str, skill: str) -> bool:
        return self.workflow in ("", workflow) and self.skill in ("", skill)


class Leaver(NamedTuple):
    """Who removed them and when, and what they had then."""

    by: str
    at: str
    roles: Sequence[str]
    groups: Sequence[str]
    was_steward: bool


class Tenant(NamedTuple):
    name: str
    revision: str = ""
    steward: str = HOST
    """Its first administrator, until a removal finds them gone. It is never a leaver."""
    rules: Rules = Rules()
    halts: tuple[Halt, ...] = ()
    halt_epoch: int = 0
    """How many times a halt has been set or lifted."""
    restored_at: datetime | None = None
    """When the database was last restored from a backup."""
    signing: Signing = Signing()
    leavers: Mapping[str, Leaver] = {}

    def named(self, owner: str) -> str:
        """Who holds an office. The host's own is the steward's, unless the rules name someone still here."""
        holder = self.rules.owners.get(owner, owner)
        return self.steward if owner == HOST and (holder == HOST or holder in self.leavers) else holder

    def person(self, owner: str) -> str:
        """Who answers for it. The holder of the host's own office stands in for a leaver."""
        holder = self.named(owner)
        return self.named(HOST) if holder in self.leavers else holder

    def reinstating(self, principals: Collection[str]) -> "Tenant":
        return self._replace(leavers={who: it for who, it in self.leavers.items() if who not in principals})

    def is_halted(self, workflow: str = "", skill: str = "") -> bool:
        return any(halt.covers(workflow, skill) for halt in self.halts)

    def holds_back(self, workflows: Iterable[str], skills: Collection[str]) -> bool:
        """Whether a halt covers one of a run's skills. `workflows` are its own and its ancestors'."""
        return any(self.is_halted(workflow, skill) for workflow in workflows for skill in skills)


class Tenants:
    """As one transaction sees them."""

    def __init__(self, db: Queries, cache: dict[str, Tenant], clock_offset: timedelta) -> None:
        self._db = db
        self._cache = cache
        self._clock_offset = clock_offset
        self._loaded: dict[str, Tenant] = {}

    def __getitem__(self, name: str) -> Tenant:
        return self._loaded[name]

    async def load(self, names: Collection[str]) -> datetime:
        """Gives the time."""
        [(now, found, revisions)] = await self._db.fetch("now", self._clock_offset, list(names))
        current = dict(zip(found or (), revisions or (), strict=True))
        loaded = {name: self._cache.get(name) if name in current else Tenant(name) for name in names}
        if changed := [name for name, it in loaded.items() if not it or it.revision != current.get(name, "")]:
            for row in await self._db.fetch("get_tenants", changed):
                loaded[row["name"]] = self._cache[row["name"]] = _tenant(row)
        self._loaded.update((name, it) for name, it in loaded.items() if it)
        assert isinstance(now, datetime)
        return now

    def cached(self, names: Collection[str]) -> list[Tenant]:
        """As they were last read."""
        self._loaded.update((name, self._cache[name]) for name in names)
        return [self._loaded[name] for name in names]

    async def include(self, names: Collection[str]) -> None:
        if missing := set(names) - self._loaded.keys():
            await self.load(missing)

    async def put(self, tenant: Tenant) -> None:
        it = self._loaded[tenant.name] = tenant._replace(revision=new_id())
        stored = it.rules.model_dump_json().encode(), orjson.dumps(list(map(tuple, it.halts))).decode()
        rest = it.halt_epoch, it.restored_at, it.signing.model_dump_json().encode()
        leavers = orjson.dumps({who: each._asdict() for who, each in it.leavers.items()}).decode()
        await self._db.execute("put_tenant", it.name, it.revision, it.steward, *stored, *rest, leavers)


def _tenant(row: Row) -> Tenant:
    return Tenant(
        row["name"],
        row["revision"],
        row["steward"],
        Rules.model_validate_json(row["rules"]),
        tuple(Halt(*it) for it in orjson.loads(row["halts"])),
        row["halt_epoch"],
        row["restored_at"],
        Signing.model_validate_json(row["signing"] or "{}"),
        {who: Leaver(**it) for who, it in orjson.loads(row["leavers"]).items()},
    )


async def load_skills(db: Queries, tenant: str) -> list[OfferedSkill]:
    """By role and name, and each in ascending versions."""
    return [
        OfferedSkill(
            role=row["role"],
            name=row["name"],
            version=row["version"],
            description=row["description"],
            inputs={
                name: forms_of(it)[0] if isinstance(it, dict) else it
                for name, it in orjson.loads(row["input_schema"]).items()
            },
            output=orjson.loads(row["output_schema"]),
            **orjson.loads(row["traits"]),
        )
        for row in await db.fetch("list_skills", tenant)
    ]
