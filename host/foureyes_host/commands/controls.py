"""Changes to a tenant's controls, and refusals of calls."""

from collections.abc import Sequence
from dataclasses import dataclass

from foureyes import limits
from foureyes.errors import Conflict, InvalidInput
from foureyes.records import HOST, Entry, EventType
from foureyes.workflow.graph import Graph
from foureyes.workflow.rules import Rules
from foureyes_host.access import PEOPLE, WORKER, Caller, check_name
from foureyes_host.batch import Batch, Command, Wants
from foureyes_host.database import SQL, Row
from foureyes_host.keys import new_token, token_hash
from foureyes_host.store.ledger import Payload


@dataclass(slots=True)
class CreateKey(Command[tuple[Row, str]]):
    """Gives the stored key and its token."""

    by: str
    principal: str
    tenants: Sequence[str]
    roles: Sequence[str]
    groups: Sequence[str] = ()
    confined: bool = False

    def __post_init__(self) -> None:
        self.tenants, self.roles, self.groups = (
            sorted(set(it)) for it in (self.tenants, self.roles, self.groups)
        )
        # Lower case only, so that one person cannot be two by their spelling.
        check_name(self.principal, "principal", rf"[a-z0-9][a-z0-9._@+/-]{{0,{limits.NAME_CHARS - 1}}}")
        if self.principal == HOST:
            raise InvalidInput(f"The principal '{HOST}' is the host's own. Choose another name.")
        for tenant in self.tenants:
            check_name(tenant, "tenant")
        for group in self.groups:
            check_name(group, "group")
        for role in self.roles:
            check_name(
                role, "role", "|".join([*sorted(PEOPLE), "runtime", rf"{WORKER}:[a-z][a-z0-9_-]{{0,62}}"])
            )
        if not self.roles or not self.tenants:
            raise InvalidInput("A key needs at least one role and one tenant.")
        if bool(self.groups) != ("checker" in self.roles):
            raise InvalidInput(
                "A checker's key needs the groups that it votes in, and no other key has groups."
            )
        if self.confined and len(self.tenants) > 1:
            raise InvalidInput("A confined key has exactly one tenant.")

    def want(self, wants: Wants) -> None:
        for tenant in self.tenants:
            wants.chain("controls", tenant)

    async def apply(self, batch: Batch) -> tuple[Row, str]:
        held = await batch.connection.fetch(SQL["roles_of_principal"], self.principal, self.tenants)
        roles = {*self.roles, *(row[0] for row in held)}
        if roles & PEOPLE and roles - PEOPLE:
            raise Conflict(
                f"{self.principal} cannot have both a person's roles and an agent's. Use two principals."
            )
        key_id, token = new_token()
        scope = (self.principal, self.tenants, self.roles, self.groups, self.confined)
        [key] = await batch.connection.fetch(SQL["insert_key"], key_id, token_hash(token), *scope, batch.now)
        data = {"key": key_id, "holder": self.principal, "roles": self.roles, "groups": self.groups}
        for tenant in self.tenants:
            batch.ledger.record("controls", tenant, Entry(EventType.KEY_CREATED, data, self.by))
        return key, token


@dataclass(slots=True)
class Bootstrap(Command[dict[str, str]]):
    """The first administrators of tenants that have no key yet. Gives each one's token."""

    keys: Sequence[CreateKey]

    def want(self, wants: Wants) -> None:
        for key in self.keys:
            key.want(wants)

    async def apply(self, batch: Batch) -> dict[str, str]:
        if await batch.connection.fetchval(SQL["tenants_have_keys"], self.keys[0].tenants):
            raise Conflict("The tenant has its first administrators already. Ask one of them for a key.")
        return {key.principal: (await key.apply(batch))[1] for key in self.keys}


@dataclass(slots=True)
class RevokeKey(Command[None]):
    by: str
    key_id: str
    tenants: Sequence[str]

    def want(self, wants: Wants) -> None:
        for tenant in self.tenants:
            wants.chain("controls", tenant)

    async def apply(self, batch: Batch) -> None:
        if holder := await batch.connection.fetchval(SQL["revoke_key"], self.key_id, batch.now):
            for tenant in self.tenants:
                entry = Entry(EventType.KEY_REVOKED, {"key": self.key_id, "holder": holder}, self.by)
                batch.ledger.record("controls", tenant, entry)


@dataclass(slots=True)
class PublishWorkflow(Command[Row]):
    by: str
    tenant: str
    graph: Graph
    body: bytes

    def want(self, wants: Wants) -> None:
        wants.chain("controls", self.tenant)
        wants.directory(self.tenant)

    async def apply(self, batch: Batch) -> Row:
        graph, directory = self.graph, batch.directories[self.tenant]
        if taken := directory.types.keys() & graph.roles:
            raise Conflict(
                f"The role '{min(taken)}' is an agent type in this tenant already. Name it otherwise."
            )
        current = await batch.connection.fetchrow(SQL["list_workflows"], self.tenant, graph.name)
        if current and current["version"] == graph.version:
            return current
        [row] = await batch.connection.fetch(
            SQL["publish_workflow"],
            self.tenant,
            graph.name,
            graph.version,
            self.by,
            batch.now,
            self.body,
            graph.roles,
        )
        directory.stages.update(graph.roles)
        data = {
            "workflow": graph.name,
            "version": graph.version,
            "replaces": current and current["version"],
            "owner": graph.definition.owner,
        }
        batch.ledger.record("controls", self.tenant, Entry(EventType.WORKFLOW_PUBLISHED, data, self.by))
        return row


@dataclass(slots=True)
class SetRules(Command[None]):
    by: str
    tenant: str
    rules: Rules

    def want(self, wants: Wants) -> None:
        wants.chain("controls", self.tenant)

    async def apply(self, batch: Batch) -> None:
        body = self.rules.model_dump_json().encode()
        if await batch.connection.fetchval(SQL["get_rules"], self.tenant) != body:
            await batch.connection.execute(SQL["set_rules"], self.tenant, body, self.rules.concurrency)
            entry = Entry(EventType.RULES_SET, self.rules.model_dump(mode="json"), self.by)
            batch.ledger.record("controls", self.tenant, entry)


@dataclass(slots=True)
class RecordRefusal(Command[None]):
    """Filed with the caller's own tenants: another's log is not the caller's to write in."""

    caller: Caller
    call: str
    reason: bytes

    def want(self, wants: Wants) -> None:
        for tenant in self.caller.tenants:
            wants.chain("access", tenant)

    async def apply(self, batch: Batch) -> None:
        data = {"call": self.call, "key": self.caller.key_id}
        for tenant in sorted(self.caller.tenants):
            entry = Entry(EventType.CALL_REFUSED, data, self.caller.principal)
            batch.ledger.record("access", tenant, entry, Payload.of(self.reason))
