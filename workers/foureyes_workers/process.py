"""The worker process: one role of an app, on the durable runtime."""

import asyncio
import math
import signal
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

import orjson
import structlog

from foureyes.app import App
from foureyes.client.client import Client
from foureyes.errors import InvalidInput
from foureyes.records import AUDIT, STAGES
from foureyes.skills import Skill
from foureyes_agents.audit import register_audit
from foureyes_agents.models import model_for
from foureyes_agents.roles import applies, register_role
from foureyes_protos import workers_pb2
from foureyes_workers.journal import HostJournal
from foureyes_workers.runtime import DurableRuntime

_log = structlog.get_logger()


class RoleRuntime(DurableRuntime):
    """A runtime that also takes steps. It waits for its host for as long as that takes."""

    def __init__(self, address: str | None, token: str | None, concurrency: int) -> None:
        super().__init__(address, token, concurrency=concurrency, patience=math.inf)
        self.journal = HostJournal(self._link)

    async def serve(self, skills: Sequence[Skill], ready_file: Path | None = None) -> None:
        """Take the steps that these skills can run, once their role's agent is subscribed."""
        self._skills = [_advertise(skill) for skill in skills]
        await self.start()
        if ready_file is not None:
            self._link.on_change = lambda: (
                ready_file.touch() if self._link.is_connected else ready_file.unlink(True)
            )
            self._link.on_change()

    async def failed(self) -> None:
        """Raises when the host will have no more of this worker, as when its key is revoked."""
        await asyncio.shield(self._link.open())


def _advertise(skill: Skill) -> workers_pb2.Skill:
    return workers_pb2.Skill(
        role=skill.role,
        name=skill.name,
        version=skill.version,
        description=skill.description,
        input_schema=orjson.dumps({name: kind.json_schema() for name, kind in skill.inputs.items()}),
        output_schema=orjson.dumps(skill.output.json_schema(mode="serialization")),
    )


async def run_worker(
    app: App | None,
    role: str,
    *,
    address: str | None = None,
    token: str | None = None,
    concurrency: int = 64,
    drain_seconds: float = 30,
    ready_file: Path | None = None,
) -> None:
    """Serve until SIGTERM or SIGINT, then drain. `ready_file` exists while the worker is connected."""
    roles = app.roles if app else []
    if role not in (*roles, AUDIT):
        raise InvalidInput(f"The app has no role '{role}'. Its roles are: {', '.join([*roles, AUDIT])}.")
    skills = [skill for skill in app.skills if skill.role == role] if app else []
    runtime = RoleRuntime(address, token, concurrency)
    if ready_file is not None:
        ready_file.unlink(missing_ok=True)

    async def work(resources: AsyncExitStack) -> None:
        model = None
        if role == AUDIT:
            client = await resources.enter_async_context(Client(address, token))
            await register_audit(runtime, client, runtime.name, [*STAGES, *roles])
        else:
            model = None if applies(skills) else model_for(role)
            if model is not None:
                resources.push_async_callback(model.close)
            await register_role(runtime, skills, runtime.journal, model)
        await runtime.serve(skills, ready_file)
        _log.info("worker.ready", role=role, worker=runtime.name, model=model.name if model else None)
        await runtime.failed()

    async with AsyncExitStack() as resources:
        working = asyncio.create_task(work(resources))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, working.cancel)
        await asyncio.wait([working])
        await runtime.close(drain_seconds)
        if not working.cancelled():
            working.result()
    _log.info("worker.stopped", role=role)
