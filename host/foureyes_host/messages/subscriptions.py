"""What a runtime serves: its agent types, their subscriptions, and its skills."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson
from pydantic import ValidationError

from foureyes import limits
from foureyes.codec import payloads
from foureyes.errors import Conflict, InvalidInput, NotFound, Refused
from foureyes.records import AUDIT, Entry, EventType
from foureyes.workflow.definition import ActionNode
from foureyes.workflow.problems import explain
from foureyes_host.access import Caller, check_name
from foureyes_host.commit.batch import Batch, Command, Priority
from foureyes_host.commit.wants import Wants
from foureyes_host.messages.deliveries import check_text
from foureyes_host.queue.names import LOG_QUEUE, agent_queue, step_queue
from foureyes_host.store.directory import AgentType, Directory, Subscription
from foureyes_host.store.queries import columns

AGENT_TYPE = rf"[\w.-]{{1,{limits.NAME_CHARS}}}"
TOPIC_TYPE = rf"[\w.:=-]{{1,{limits.NAME_CHARS}}}"


class Skill(NamedTuple):
    """As a worker offers it."""

    role: str
    name: str
    version: int
    description: str
    input_schema: bytes
    output_schema: bytes
    prompt: str
    tools: Sequence[str]
    is_effect: bool
    spawns: bool
    decides: bool
    undo: bool
    actions: Sequence[bytes] = ()


@dataclass(slots=True)
class _InEveryTenant:
    """Agent types and subscriptions hold for all the tenants of the key that made them, and no others."""

    caller: Caller

    @property
    def tenant(self) -> str:
        return min(self.caller.tenants)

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

    async def own_types(self, batch: Batch, agent_types: Iterable[str], *, stateful: bool = False) -> None:
        changed = [
            (tenant, agent_type, self.caller.principal, stateful)
            for agent_type in set(agent_types) - self.caller.stages
            for tenant, directory in self.directories(batch)
            if agent_type not in directory.types or stateful > directory.types[agent_type].stateful
        ]
        if changed:
            await batch.db.execute("put_agent_types", *columns(changed))
        for tenant, agent_type, principal, _ in changed:
            batch.directories[tenant].types.setdefault(
                agent_type, AgentType(principal, stateful)
            ).stateful = stateful


@dataclass(slots=True)
class Offer(_InEveryTenant, Command[frozenset[str]]):
    """Gives the queues that the runtime may take from."""

    agent_types: Sequence[str]
    stateful: Sequence[str]
    skills: Sequence[Skill]

    def _check_stateful(self, directory: Directory) -> None:
        for name in self.agent_types:
            known = directory.types.get(name)
            if known and known.stateful and name not in self.stateful:
                raise Conflict(f"The agent type '{name}' is stateful, and every runtime must declare it so.")
            if known and known.backlog and not known.stateful and name in self.stateful:
                raise Conflict(
                    f"The agent type '{name}' cannot become stateful until its backlog is handled."
                )

    async def apply(self, batch: Batch) -> frozenset[str]:
        self.check_types(batch, self.agent_types)
        stages = self.caller.stages.intersection(self.agent_types)
        for skill in self.skills:
            self.caller.require_stage(skill.role)
            check_name(skill.name, "skill", r"[A-Za-z_][A-Za-z0-9_-]{0,62}")
        for _, directory in self.directories(batch):
            self._check_stateful(directory)
        await self.own_types(batch, set(self.agent_types).intersection(self.stateful), stateful=True)
        await self.own_types(batch, self.agent_types)
        if self.skills:
            rows = {(it.role, it.name, it.version): _described(it) for it in self.skills}
            skills = columns(key + rest for key, rest in rows.items())
            await batch.db.execute("put_skills", sorted(self.caller.tenants), *skills, batch.now)
        # A stage's deliveries follow its TypeSubscription, like any other topic's. One tenant's is enough,
        # or a tenant that shares a worker could stop it for the others by unsubscribing.
        subscribed = {
            stage
            for stage in stages
            if any(Subscription(stage, stage, False) in it.subscriptions for _, it in self.directories(batch))
        }
        return frozenset(
            [agent_queue(agent_type) for agent_type in self.agent_types if agent_type not in stages]
            + [agent_queue(it, stateful=True) for it in set(self.agent_types).intersection(self.stateful)]
            + [step_queue(it.role, it.name, it.version) for it in self.skills if it.role in subscribed]
            + [LOG_QUEUE] * (AUDIT in subscribed)
        )


@dataclass(slots=True)
class IsIdle(_InEveryTenant, Command[bool]):
    priority = Priority.WORK  # so that it follows what was published before
    agent_types: Sequence[str]

    async def apply(self, batch: Batch) -> bool:
        self.check_types(batch, self.agent_types)
        types = [it.types.get(name) for _, it in self.directories(batch) for name in self.agent_types]
        return not any(agent_type and agent_type.backlog for agent_type in types)


@dataclass(slots=True)
class Subscribe(_InEveryTenant, Command[None]):
    """Every replica of a type subscribes, so a subscription that exists already is left as it is."""

    id: str
    subscription: Subscription

    async def apply(self, batch: Batch) -> None:
        wanted = self.subscription
        check_name(self.id, "subscription id", rf"[ -~]{{1,{limits.NAME_CHARS}}}")
        check_text(wanted.topic_type)  # any text, since AutoGen subscribes an instance to its own key
        self.check_types(batch, [wanted.agent_type])
        missing = [(tenant, it) for tenant, it in self.directories(batch) if wanted not in it.subscriptions]
        for _, directory in missing:
            self._check(directory)
        await self.own_types(batch, [wanted.agent_type])
        tenants = [tenant for tenant, _ in missing]
        await batch.db.execute("insert_subscriptions", tenants, *wanted, self.id, batch.now)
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
        for tenant, _, subscription, _ in found:
            await _remove(batch, tenant, subscription, self.caller.principal)


@dataclass(slots=True)
class RemoveStoredSubscription(Command[int]):
    """An operator's removal. Gives how many waiting events it turns into dead letters."""

    principal: str
    tenant: str
    id: str

    def want(self, wants: Wants) -> None:
        wants.directory(self.tenant)

    async def apply(self, batch: Batch) -> int:
        directory = batch.directories[self.tenant]
        found = next((it for it, id in directory.subscriptions.items() if id == self.id), None)
        if found is None:
            raise NotFound(f"There is no subscription {self.id[:200]!r}. See `foureyes subscriptions list`.")
        if found.agent_type in directory.stages:
            raise Refused(f"That subscription serves the stage '{found.agent_type}', and stays.")
        await _remove(batch, self.tenant, found, self.principal)
        name = found.agent_type
        queues = [agent_queue(name), agent_queue(name, stateful=True)]
        orphans = [
            row
            for row in await batch.db.fetch("backlogs", self.tenant)
            if row["agent_type"] == name and name not in directory.subscribers(row["topic"])
        ]
        topics = [row["topic"] for row in orphans]
        await batch.db.execute("abandon_events", self.tenant, queues, topics, batch.now)
        return sum(row["backlog"] for row in orphans)


async def _remove(batch: Batch, tenant: str, subscription: Subscription, principal: str) -> None:
    id = batch.directories[tenant].subscriptions.pop(subscription)
    await batch.db.execute("delete_subscription", tenant, id)
    entry = Entry(EventType.SUBSCRIPTION_REMOVED, {"id": id, **subscription._asdict()}, principal)
    batch.ledger.record("messages", tenant, entry)


def _actions_of(skill: Skill) -> list[dict[str, Any]]:
    """One that could not be read back would stop all of the tenant's planning."""
    if len(skill.actions) > limits.WORKFLOW_NODES:
        raise InvalidInput(f"The skill '{skill.name}' lists more than {limits.WORKFLOW_NODES} actions.")
    listed = [payloads.parse(it, "skill's action") for it in skill.actions]
    payloads.check_values(listed, "skill's list of actions")
    try:
        return [ActionNode.model_validate(it).model_dump(mode="json", exclude_defaults=True) for it in listed]
    except ValidationError as error:
        raise InvalidInput(f"An action of the skill '{skill.name}' is not valid: {explain(error)}.") from None


def _described(skill: Skill) -> tuple[str, bytes, bytes, bytes]:
    for schema in (skill.input_schema, skill.output_schema):
        if not isinstance(payloads.parse(schema or b"{}", "skill's schema"), dict):
            raise InvalidInput("A skill's schemas must be JSON objects.")
    traits = {
        "prompt": skill.prompt,
        "tools": [*skill.tools],
        "is_effect": skill.is_effect,
        "spawns": skill.spawns,
        "decides": skill.decides,
        "undo": skill.undo,
    }
    if skill.actions:  # or else left out, for the hosts of an earlier release
        traits["actions"] = _actions_of(skill)
    return skill.description, skill.input_schema or b"{}", skill.output_schema or b"{}", orjson.dumps(traits)
