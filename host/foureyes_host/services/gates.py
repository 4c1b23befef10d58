"""Open gates, and votes on them."""

from typing import cast, get_args

from foureyes import limits
from foureyes.engine.state import Choice
from foureyes.errors import InvalidInput, NotFound
from foureyes.ids import StepId
from foureyes.records import payload_digest
from foureyes.workflow.definition import GateNode
from foureyes_host.commands.runs import Vote
from foureyes_host.core import Core
from foureyes_host.database import SQL, Row
from foureyes_host.services.call import Call
from foureyes_host.services.runs import LAST_ID, check_reason, describe_live, no_such_run
from foureyes_host.store.ledger import timestamp
from foureyes_host.store.steps import gate_from_json
from foureyes_protos import runs_pb2


class Gates:
    def __init__(self, core: Core) -> None:
        self._core = core

    async def ListGates(self, request: runs_pb2.ListGatesRequest, call: Call) -> runs_pb2.ListGatesResponse:
        tenant, run_id = call.tenant(request.tenant), request.run_id
        # A gate's id starts with its run's, so one run's gates are a range.
        after, before = (
            (max(request.after, f"{run_id}."), f"{run_id}.{LAST_ID}") if run_id else (request.after, LAST_ID)
        )
        response = runs_pb2.ListGatesResponse()
        async with self._core.database.transaction() as connection:
            if run_id and not await connection.fetch(SQL["existing_runs"], tenant, [run_id]):
                raise no_such_run(run_id)
            for row in await connection.fetch(SQL["list_gates"], tenant, after, before, limits.FRAME_BYTES):
                node = (await self._core.catalog.graph(connection, row["version"])).nodes[row["name"]]
                assert isinstance(node, GateNode)
                response.gates.append(_describe(row, node))
                response.next = row["id"]
        return response

    async def Vote(self, request: runs_pb2.VoteRequest, call: Call) -> runs_pb2.Run:
        tenant, gate = call.tenant(request.tenant), StepId.parse(request.gate_id)
        if gate is None:
            raise NotFound(
                f"There is no gate {request.gate_id[:120]!r}. `foureyes gates list` shows the open ones."
            )
        if request.choice not in get_args(Choice):
            raise InvalidInput(f"A vote is one of: {', '.join(get_args(Choice))}.")
        if not request.digest:
            raise InvalidInput("A vote must name the digest of the plan that it is about.")
        check_reason(request.reason, "A vote")
        vote = Vote(call.caller, tenant, gate, cast(Choice, request.choice), request.digest, request.reason)
        return describe_live(await self._core.commits.submit(vote))


def _describe(row: Row, node: GateNode) -> runs_pb2.Gate:
    gate = gate_from_json(row["gate"])
    return runs_pb2.Gate(
        gate_id=row["id"],
        run_id=row["run_id"],
        tenant=row["tenant"],
        workflow=row["workflow"],
        requester=row["requester"],
        digest=gate.digest,
        subject=row["subject"] if _is_intact(row, "subject", gate.digest) else b"",
        request=row["request"] if _is_intact(row, "request", row["request_digest"]) else b"",
        group=node.group,
        quorum=gate.quorum,
        approvers=[vote.principal for vote in gate.votes],
        expires_at=timestamp(gate.expires_at),
    )


def _is_intact(row: Row, name: str, digest: str) -> bool:
    """People must never be shown one plan or request under another's digest."""
    return row[name] is not None and payload_digest(row[f"{name}_salt"], row[name]) == digest
