"""Forking a run, and saying what that would do."""

from foureyes import limits
from foureyes.errors import InvalidInput
from foureyes.ids import is_id, new_id
from foureyes_host.api.call import Call
from foureyes_host.api.services.runs import describe_live
from foureyes_host.core import Core
from foureyes_host.runs.forks.drafting import Order
from foureyes_host.runs.forks.starting import PreviewFork, StartFork
from foureyes_host.runs.interventions import check_reason, no_such_run
from foureyes_protos import runs_pb2


def _order(request: runs_pb2.ForkRequest, call: Call) -> Order:
    tenant, who = call.tenant(request.tenant), call.caller
    if not is_id(request.run_id):
        raise no_such_run(request.run_id)
    if len(request.key) > limits.FORK_KEY_CHARS or not request.key.isprintable():
        raise InvalidInput(f"The key must be printable text of at most {limits.FORK_KEY_CHARS} characters.")
    asked = request.run_id, request.from_step, request.current, request.key or new_id()
    return Order(who.principal, who.sponsor, tenant, *asked)


class Forks:
    def __init__(self, core: Core) -> None:
        self._core = core

    async def ForkRun(self, request: runs_pb2.ForkRequest, call: Call) -> runs_pb2.Run:
        order = _order(request, call)
        check_reason(request.reason, "A fork")
        fork, is_new = await self._core.start_run(StartFork(order, request.reason))
        run = describe_live(fork)
        run.forked_from = order.run_id
        run.unchanged = "" if is_new else "That key had made this fork already."
        return run

    async def PreviewFork(self, request: runs_pb2.ForkRequest, call: Call) -> runs_pb2.ForkPreview:
        draft, refusal, fork = await self._core.commits.submit(PreviewFork(_order(request, call)))
        preview = runs_pb2.ForkPreview(
            run_id=request.run_id, refusal=refusal, fork_id=fork.state.id if fork else ""
        )
        if draft:
            preview.version = draft.graph.version
            preview.kept.extend(dict.fromkeys(it.node for it in draft.steps))
            preview.redone.extend(draft.redone)
            preview.repeats.extend(draft.repeats)
            preview.needs_person, preview.cancels = draft.inherited.needs_person, bool(draft.inherited.open)
        return preview
