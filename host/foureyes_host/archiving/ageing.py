"""Erasing the payloads of runs that have reached the age that their tenant's rules give."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from foureyes.engine.events import Erased
from foureyes.ids import id_prefix, time_of
from foureyes.records import HOST
from foureyes.workflow.rules import Rules
from foureyes_host.archiving.choosing import slack
from foureyes_host.commit.batch import Batch, Command
from foureyes_host.commit.wants import Wants
from foureyes_host.controls.erasable import erase, find_erasable, held_runs, with_their_offspring
from foureyes_host.runs.relatives import open_forks_on
from foureyes_host.store.archives import packed, profiles_between
from foureyes_host.store.queries import Queries

AT_A_TIME = 1_000


def age_of(rules: Rules) -> timedelta | None:
    return rules.erase_after and max(rules.erase_after, timedelta(days=rules.retention_days))


async def next_aged(db: Queries, tenant: str, after: str, age: timedelta, now: datetime) -> list[str]:
    """The runs that began that long ago, from the id `after` on. A few wait for more to join them."""
    before = id_prefix(now - age)
    live = await db.fetch("runs_before", tenant, after, before, AT_A_TIME)
    among = await profiles_between(db, tenant, [], packed(f"{after}1" if after else ""), packed(before))
    archived = await db.fetch("archived_runs_before", *among, AT_A_TIME) if among else []
    ids = sorted({it[0] for it in (*live, *archived)})[:AT_A_TIME]
    return ids if len(ids) == AT_A_TIME or (ids and time_of(ids[0]) <= now - age - slack(age)) else []


@dataclass(slots=True)
class EraseAged(Command[None]):
    """Those that are open, held or too young are passed over, and offered again."""

    tenant: str
    run_ids: Sequence[str]

    def want(self, wants: Wants) -> None:
        wants.runs.update(self.run_ids)
        wants.chain("controls", self.tenant)
        wants.is_uncached = True

    async def apply(self, batch: Batch) -> None:
        db, tenant = batch.db, self.tenant
        if not (age := age_of(batch.tenants[tenant].rules)):
            return
        runs = await find_erasable(batch, tenant, self.run_ids)
        held = await with_their_offspring(db, tenant, await held_runs(db, tenant))
        shown = await open_forks_on(batch, tenant, [it.id for it in runs])  # to that fork's approvers
        due = [it for it in runs if held.isdisjoint(["", it.id]) and it.id not in shown and not it.unfinished]
        due = [it for it in due if it.finished_at and it.finished_at + age <= batch.now]
        await erase(batch, tenant, due, Erased(HOST, (), None))
        unreadable = batch.runs.unreadable.keys() & {*self.run_ids}
        left = {*(it.id for it in runs), *unreadable} - {it.id for it in due}
        await db.execute("catch_up", tenant, "erase", list({*self.run_ids} - left))
        await db.execute("pass_over", tenant, "erase", list(left), [0] * len(left))
        await db.execute("mark_aged", tenant, max(self.run_ids))
