"""Workflows, rules and keys."""

from foureyes import payloads
from foureyes.errors import InvalidInput, NotFound
from foureyes.records import HOST_ROLES, PLAN
from foureyes.workflow.definition import Definition, version_of
from foureyes.workflow.graph import Graph
from foureyes.workflow.rules import Rules
from foureyes_host.commands.controls import CreateKey, PublishWorkflow, RevokeKey, SetRules
from foureyes_host.core import Core
from foureyes_host.database import SQL, Row
from foureyes_host.services.call import Call
from foureyes_host.store.ledger import timestamp
from foureyes_host.store.tenants import load_rules, load_skills
from foureyes_protos import admin_pb2, common_pb2


class Workflows:
    def __init__(self, core: Core) -> None:
        self._core = core

    async def PublishWorkflow(
        self, request: admin_pb2.PublishWorkflowRequest, call: Call
    ) -> admin_pb2.Workflow:
        tenant = call.tenant(request.tenant)
        definition = Definition.from_data(payloads.parse(request.definition, "definition"))
        body = definition.canonical()
        graph = Graph(definition, version_of(body))
        if graph.name == PLAN or not {PLAN, *HOST_ROLES}.isdisjoint(graph.roles):
            raise InvalidInput(
                f"The name '{PLAN}' and the roles {', '.join((PLAN, *HOST_ROLES))} belong to "
                "the host's own workflows."
            )
        row = await self._core.commits.submit(PublishWorkflow(call.caller.principal, tenant, graph, body))
        return _workflow(row, graph, body)

    async def GetWorkflow(self, request: admin_pb2.GetWorkflowRequest, call: Call) -> admin_pb2.Workflow:
        async with self._core.database.transaction() as connection:
            row = await connection.fetchrow(SQL["list_workflows"], call.tenant(request.tenant), request.name)
            if row is None or not request.name:
                raise NotFound(
                    f"There is no workflow {request.name[:70]!r}. `foureyes workflows list` shows them."
                )
            graph = await self._core.catalog.graph(connection, row["version"])
            return _workflow(row, graph, await connection.fetchval(SQL["get_definition"], row["version"]))

    async def ListWorkflows(
        self, request: admin_pb2.ListWorkflowsRequest, call: Call
    ) -> admin_pb2.ListWorkflowsResponse:
        async with self._core.database.transaction() as connection:
            rows = await connection.fetch(SQL["list_workflows"], call.tenant(request.tenant), "")
            workflows = [
                _workflow(row, await self._core.catalog.graph(connection, row["version"])) for row in rows
            ]
        return admin_pb2.ListWorkflowsResponse(workflows=workflows)

    async def ListSkills(self, request: admin_pb2.TenantRequest, call: Call) -> admin_pb2.ListSkillsResponse:
        async with self._core.database.transaction() as connection:
            skills = await load_skills(connection, call.tenant(request.tenant))
        return admin_pb2.ListSkillsResponse(skills=[it.model_dump_json().encode() for it in skills])

    async def SetRules(self, request: admin_pb2.Rules, call: Call) -> admin_pb2.Rules:
        tenant, rules = call.tenant(request.tenant), Rules.from_data(payloads.parse(request.body, "rules"))
        await self._core.commits.submit(SetRules(call.caller.principal, tenant, rules))
        return admin_pb2.Rules(tenant=tenant, body=rules.model_dump_json().encode())

    async def GetRules(self, request: admin_pb2.TenantRequest, call: Call) -> admin_pb2.Rules:
        tenant = call.tenant(request.tenant)
        async with self._core.database.transaction() as connection:
            rules = await load_rules(connection, tenant)
        return admin_pb2.Rules(tenant=tenant, body=rules.model_dump_json().encode())


def _workflow(row: Row, graph: Graph, definition: bytes = b"") -> admin_pb2.Workflow:
    return admin_pb2.Workflow(
        tenant=row["tenant"],
        name=row["name"],
        version=row["version"],
        owner=graph.definition.owner,
        topic=f"{graph.topic}/{row['tenant']}",
        published_by=row["published_by"],
        published_at=timestamp(row["published_at"]),
        definition=definition,
    )


class Keys:
    def __init__(self, core: Core) -> None:
        self._core = core

    async def CreateKey(self, request: admin_pb2.CreateKeyRequest, call: Call) -> admin_pb2.Key:
        tenants = [call.tenant(named) for named in request.tenants or [""]]
        command = CreateKey(
            call.caller.principal, request.principal, tenants, request.roles, request.groups, request.confined
        )
        return _key(*await self._core.commits.submit(command))

    async def RevokeKey(self, request: admin_pb2.RevokeKeyRequest, call: Call) -> common_pb2.Empty:
        rows = await self._core.database.fetch("get_key", request.key_id)
        if not rows or not call.caller.tenants.issuperset(rows[0]["tenants"]):
            raise NotFound(
                "There is no key with that id within your tenants. `foureyes keys list` shows them."
            )
        await self._core.commits.submit(RevokeKey(call.caller.principal, request.key_id, rows[0]["tenants"]))
        self._core.authenticator.forget()
        return common_pb2.Empty()

    async def ListKeys(self, request: common_pb2.Empty, call: Call) -> admin_pb2.ListKeysResponse:
        rows = await self._core.database.fetch("list_keys", list(call.caller.tenants))
        return admin_pb2.ListKeysResponse(keys=map(_key, rows))

    async def WhoAmI(self, request: common_pb2.Empty, call: Call) -> admin_pb2.Key:
        [row] = await self._core.database.fetch("get_key", call.caller.key_id)
        return _key(row)


def _key(row: Row, token: str = "") -> admin_pb2.Key:
    return admin_pb2.Key(
        key_id=row["id"],
        principal=row["principal"],
        tenants=row["tenants"],
        roles=row["roles"],
        groups=row["groups"],
        confined=row["confined"],
        created_at=timestamp(row["created_at"]),
        revoked_at=timestamp(row["revoked_at"]),
        token=token,
    )
