"""What a runtime serves: its agent types, their subscriptions, and its skills."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from foureyes import limits
from foureyes.errors import Conflict, InvalidInput, NotFound, Refused
from foureyes.records import AUDIT, Entry, EventType
from foureyes_host.access import Caller, check_name
from foureyes_host.batch import Batch, Command, Wants
from foureyes_host.database import SQL, columns
from foureyes_host.queue.names import LOG_QUEUE, agent_queue, step_queue
from foureyes_host.store.directory import Directory, Subscription
from foureyes_protos import workers_pb2

AGENT_TYPE = rf"[\w.-]{{1,{limits.NAME_CHARS}}}"
TOPIC_TYPE = rf"[\w.:=-]{{1,{limits.NAME_CHARS}}}"


@dataclass(slots=True)
class _InEveryTenant:
    """Agent types and subscriptions hold for all the tenants of the key that made them, and no others."""

    caller: Caller

    def want(self, wants: Wants) -> None:
        for tenant in self.caller.tenants:
            wants.directory(tenant)

    def directories(self, batch: Batch) -> list[tuple[str, Directory]]:
        return [(tenant, batch.directories[tenant]) for tenant in sorted(self.caller.tenants)]

    def check_types(self, batch: Batch, agent_types: Iterable[str]) -> None:
        for agent_type in agent_types:
            check_name(agent_type, "agent type", AGENT_TYPE)
            for _, directory in self.directories(batch):
                directory.require_owner(self.caller, agent_type, or_unowned=True)

    async def own_types(self, batch: Batch, agent_types: Iterable[str]) -> None:
        new = [
            (tenant, agent_type, self.caller.principal)
            for agent_type in set(agent_types) - self.caller.stages
            for tenant, directory in self.directories(batch)
            if agent_type not in directory.owners
        ]
        if new:
            await batch.connection.execute(SQL["insert_agent_types"], *columns(new))
        for tenant, agent_type, principal in new:
            batch.directories[tenant].owners[agent_type] = principal


@dataclass(slots=True)
class Offer(_InEveryTenant, Command[frozenset[str]]):
    """Gives the queues that the runtime may take from."""

    agent_types: Sequence[str]
    skills: Sequence[workers_pb2.Skill]

    async def apply(self, batch: Batch) -> frozenset[str]:
        self.check_types(batch, self.agent_types)
        stages = self.caller.stages.intersection(self.agent_types)
        for skill in self.skills:
            self.caller.require_stage(skill.role)
            check_name(skill.name, "skill", r"[A-Za-z_][A-Za-z0-9_-]{0,62}")
        await self.own_types(batch, self.agent_types)
        if self.skills:
            rows = {
                (it.role, it.name, it.version): (it.description, it.input_schema, it.output_schema)
                for it in self.skills
            }
            skills = columns(key + rest for key, rest in rows.items())
            await batch.connection.execute(SQL["put_skills"], sorted(self.caller.tenants), *skills, batch.now)
        # A stage's deliveries follow its TypeSubscription, like any other topic's.
        subscribed = {
            stage
            for stage in stages
            if all(Subscription(stage, stage, False) in it.subscriptions for _, it in self.directories(batch))
        }
        return frozenset(
            [agent_queue(agent_type) for agent_type in self.agent_types if agent_type not in stages]
            + [step_queue(it.role, it.name, it.version) for it in self.skills if it.role in subscribed]
            + [LOG_QUEUE] * (AUDIT in subscribed)
        )


@dataclass(slots=True)
class IsIdle(_InEveryTenant, Command[bool]):
    agent_types: Sequence[str]

    async def apply(self, batch: Batch) -> bool:
        self.check_types(batch, self.agent_types)
        queues = [agent_queue(agent_type) for agent_type in self.agent_types]
        if any(it.queue in queues for it in batch.deliveries.new.values()):
            return False
        return not await batch.connection.fetchval(SQL["has_deliveries"], queues, list(self.caller.tenants))


@dataclass(slots=True)
class Subscribe(_InEveryTenant, Command[None]):
    """Every replica of a type subscribes, so a subscription that exists already is left as it is."""

    id: str
    subscription: Subscription

    async def apply(self, batch: Batch) -> None:
        wanted = self.subscription
        check_name(self.id, "subscription id", rf"[ -~]{{1,{limits.NAME_CHARS}}}")
        if wanted.topic_type or not wanted.is_prefix:
            check_name(wanted.topic_type, "topic type", TOPIC_TYPE)
        self.check_types(batch, [wanted.agent_type])
        missing = [(tenant, it) for tenant, it in self.directories(batch) if wanted not in it.subscriptions]
        for _, directory in missing:
            self._check(directory)
        await self.own_types(batch, [wanted.agent_type])
        tenants = [tenant for tenant, _ in missing]
        await batch.connection.execute(SQL["insert_subscriptions"], tenants, *wanted, self.id, batch.now)
        for tenant, directory in missing:
            directory.subscriptions[wanted] = self.id
            entry = Entry(
                EventType.SUBSCRIPTION_ADDED, {"id": self.id, **wanted._asdict()}, self.caller.principal
            )
            batch.ledger.record("messages", tenant, entry)

    def _check(self, directory: Directory) -> None:
        wanted = self.subscription
        if self.id in directory.subscriptions.values():
            raise Conflict(f"Another subscription has the id '{self.id}'.")
        if len(directory.subscriptions) >= limits.SUBSCRIPTIONS:
            raise InvalidInput(f"A tenant may have at most {limits.SUBSCRIPTIONS:,} subscriptions.")
        closed = sorted(stage for stage in directory.stages if wanted.matches(stage))
        is_own_stage = wanted.agent_type in self.caller.stages and closed == [wanted.agent_type]
        if closed and wanted.agent_type != AUDIT and not is_own_stage:
            raise Refused(
                f"The topic '{closed[0]}' is a stage. Only its workers and the audit agent may subscribe."
            )


@dataclass(slots=True)
class Unsubscribe(_InEveryTenant, Command[None]):
    """By what it subscribes where that is given, since each replica has an id of its own for it."""

    id: str
    subscription: Subscription | None

    async def apply(self, batch: Batch) -> None:
        found = [
            (tenant, directory, subscription, id)
            for tenant, directory in self.directories(batch)
            for subscription, id in directory.subscriptions.items()
            if (subscription == self.subscription if self.subscription else id == self.id)
        ]
        if not found and self.subscription is None:
            raise NotFound(f"There is no subscription {self.id[:200]!r}.")
        for _, directory, subscription, _ in found:
            directory.require_owner(self.caller, subscription.agent_type)
        for tenant, directory, subscription, id in found:
            await batch.connection.execute(SQL["delete_subscription"], tenant, id)
            del directory.subscriptions[subscription]
            entry = Entry(
                EventType.SUBSCRIPTION_REMOVED, {"id": id, **subscription._asdict()}, self.caller.principal
            )
            batch.ledger.record("messages", tenant, entry)
