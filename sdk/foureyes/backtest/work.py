"""Runs a draft's real skill for one step, and makes an event of how each attempt ended."""

import asyncio
import re
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

import orjson

from foureyes.backtest.answers import RecordedCalls, recorded_calls
from foureyes.backtest.course import Course, Fact, Gap, Payloads, Trace
from foureyes.backtest.journal import DraftJournal
from foureyes.backtest.version import Version
from foureyes.codec.payloads import load, parse, printable
from foureyes.engine import events
from foureyes.engine.state import Assignment, Transition
from foureyes.errors import FoureyesError, RetryLater
from foureyes.money import Money
from foureyes.records import EventType
from foureyes.skills import citations
from foureyes.skills.context import StepContext
from foureyes.skills.failures import is_passing
from foureyes.skills.functions import on_direct_call
from foureyes.skills.history import HISTORY
from foureyes.skills.step import Step
from foureyes.workflow.briefing import described, input_json
from foureyes.workflow.definition import ReviewNode
from foureyes.workflow.parts import TYPE_NAME
from foureyes_protos import workers_pb2

_OUTAGE_TRIES, _LONGEST_PAUSE_SECONDS = 3, 30


class Scene(NamedTuple):
    """What the steps of one trial share."""

    version: Version
    tenant: str
    past: Course
    payloads: Payloads
    files: dict[str, bytes]
    """Those that they have saved, by hash."""
    apply: Callable[[events.Event], Transition]


class Work:
    def __init__(self, scene: Scene, assignment: Assignment, trace: Trace) -> None:
        self._scene = scene
        self._assignment = assignment
        self._node = node = assignment.node
        self._trace = trace
        self._by = events.Attempt(trace.name, 0, f"worker of {node.role}", None)
        self._graph, self._payloads, code = scene.version.graph, scene.payloads, scene.version.code
        self.journal = DraftJournal(scene.version, trace, self._by, scene.apply, scene.files)
        self.error: Exception | None = None
        self._model = code._model(node.role, scene.past.models.get(node.role))
        self._model_name = code._model_name(node.role)

    def _takes_replies_of(self, model: str) -> bool:
        return not self._scene.version.is_fresh and self._model_name in (None, model)

    async def attempt(self, now: datetime) -> events.Event:
        """Raises `Gap` if it needs what is not on record. A skill that fails is given no second try."""
        for tries in range(1, _OUTAGE_TRIES + 1):
            step, context = self._prepare(now)
            try:
                return self._event(step, *await self._run(step, context))
            except Gap:
                raise
            except Exception as error:  # the draft's code may raise anything
                if not is_passing(error):
                    return self.died(error)
                pause = error.seconds if isinstance(error, RetryLater) else 0
            await asyncio.sleep(min(pause, _LONGEST_PAUSE_SECONDS) * (tries < _OUTAGE_TRIES))
        raise Gap("unavailable", self._node.name)

    def hear(self, fact: Fact) -> None:
        """What the engine says of its actions and waits, for its next attempt."""
        if fact.event_type in HISTORY:
            self.journal.keep(
                fact.event_type, fact.data, self._payloads.body(fact.payload) if fact.payload else b""
            )

    def died(self, error: Exception) -> events.Died:
        self.error = error
        body = orjson.dumps({"type": type(error).__name__, "message": printable(str(error))})
        return events.Died(self._by, "error", self._payloads.add(body), not isinstance(error, FoureyesError))

    def _prepare(self, now: datetime) -> tuple[Step, StepContext]:
        self._by = self._by._replace(number=self._by.number + 1)
        skill, step, journal = self._scene.version.skill_of(self._node), self._step(), self.journal
        past = recorded_calls(self._trace.twin, self._payloads, self._takes_replies_of)
        journal.calls = RecordedCalls(past, journal.history, now, journal.on_recorded_reply)
        context = StepContext(step, skill.tools, journal, self._model, list(skill.inputs), skill.actions)
        context._recorder.calls = journal.calls
        return step, context

    async def _run(self, step: Step, context: StepContext) -> tuple[str, workers_pb2.Outcome]:
        version, calls = self._scene.version, self.journal.calls

        async def guarded() -> tuple[str, workers_pb2.Outcome]:
            on_direct_call.set(calls.refuse_direct_call)
            return await version.code._attempt(version.skill_of(self._node), step, context)

        task = asyncio.create_task(guarded())  # a step is parked by cancelling its task
        try:
            await asyncio.wait([task], timeout=self._node.timeout.total_seconds())
        finally:
            is_late = task.cancel()
            self.journal.end_attempt()
        if is_late or task.cancelled() or calls.gap:
            task.add_done_callback(lambda it: it.cancelled() or it.exception())
            raise Gap(calls.gap or "unavailable", self._node.name)
        return task.result()

    def _step(self) -> Step:
        it, body = self._assignment, self._payloads.body
        extras = {"feedback": it.feedback, "previous": it.previous, "memory": it.memory}
        return Step.model_validate(
            {
                **described(self._graph, it.node.name),
                **{name: body(digest).decode() for name, digest in extras.items() if digest},
                "id": str(it.id),
                "tenant": self._scene.tenant,
                "run_id": it.id.run_id,
                "round": it.id.round,
                "attempt": self._by.number,
                "inputs": [
                    (shown.source, input_json([*map(body, shown.digests)], shown.is_list), shown.orders)
                    for shown in it.inputs
                ],
                "unresolved": [self._unresolved(*each) for each in it.unresolved],
                "metered": True,
                "resumes": True,
            }
        )

    def _unresolved(self, *parts: str | None) -> tuple[str, ...]:
        name, cause, input, error = (it or "" for it in parts)
        message = error and self._payloads.value(error)["message"]
        return name, self._graph.work_of(name).skill, cause, message, self._payloads.body(input).decode()

    def _event(self, step: Step, type_name: str, outcome: workers_pb2.Outcome) -> events.Event:
        """After the checks that a host would make."""
        graph, node, add = self._graph, self._node, self._payloads.add
        if outcome.is_parked:
            for ask in outcome.asks:
                if action := graph.actions.get(ask.action):
                    graph.schemas[action.gate].check(parse(ask.plan, "plan"), "action's arguments")
            asks = [events.Ask(it.action, add(it.plan), it.call, it.within) for it in outcome.asks]
            return events.Parked(self._by, asks)
        graph.schemas[node.name].check(value := parse(outcome.output, "output"), "output")
        if node.is_decision:
            cited = value.get("citations") if isinstance(value, dict) else None
            citations.check(cited, [(it.source, load(it.json)) for it in step.inputs], node.policy)
        return events.Completed(
            self._by,
            add(outcome.output),
            len(outcome.output),
            type_name if re.fullmatch(TYPE_NAME, type_name) else "",
            add(outcome.memory) if outcome.memory else None,
            [
                events.Spawn(it.role, it.skill, it.version, add(it.input), list(it.sees), list(it.after))
                for it in outcome.spawns
            ],
            self._limit() if isinstance(node, ReviewNode) else None,
        )

    def _limit(self) -> list[Money] | None:
        """The reviewing role's, as it was then if that is on record. The rules are no part of a draft."""
        for it in self._trace.twin.all_of(EventType.STEP_COMPLETED) if self._trace.twin else ():
            return [*map(Money.model_validate, it.data["limit"])] if "limit" in it.data else None
        limit = self._scene.version.limits.roles.get(self._node.role)
        return None if limit is None else list(limit)
