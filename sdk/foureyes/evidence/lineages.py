"""Checks each fork against the earlier runs of its lineage, as far as the bundle holds them.

Only a fork says which runs matter, and they come before it. So a bundle with forks is read a second time.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from foureyes.evidence.demands import Demands
from foureyes.evidence.findings import Breach, require
from foureyes.ids import UNDO
from foureyes.records import HOST_WORKFLOWS, EventType

Fields = Mapping[str, Any]
_RESULTS = (EventType.STEP_COMPLETED, EventType.STEP_OVERRIDDEN, EventType.WAIT_CLOSED, EventType.STEP_KEPT)


@dataclass(slots=True)
class _Run:
    first: Fields
    top: str
    """Its own id, or that of the run whose child, rollback or override it is."""
    authors: set[str]
    needs_person: bool
    stopped_at: str | None = None
    started: Counter[str] = field(default_factory=Counter)
    """For each effect that may have been applied, how many of its starts stand."""
    undos: list[tuple[str, str]] = field(default_factory=list)
    """When each completed, and the skill that it undid."""
    rollbacks: list[str] = field(default_factory=list)
    values: set[bytes] = field(default_factory=set)
    """The hashes of its request, outputs and amended plans. A hidden one's is empty."""
    kept: set[bytes] = field(default_factory=set)
    """The same, of what it says that it has from the run before it."""
    undone: list[str] = field(default_factory=list)


class Lineages:
    def __init__(self, sources: Mapping[str, str], definition: Callable[[str], Demands]) -> None:
        """`sources` has the run that each fork is from."""
        self._sources, self._definition = sources, definition
        self._wanted = {*sources, *sources.values()}
        self._runs: dict[str, _Run] = {}

    def add(self, record: Fields, body: bytes) -> None:
        """`body` is empty where it is hidden."""
        kind, data, run_id = record["event_type"], record["data"], record["run_id"]
        if kind == EventType.RUN_SUBMITTED:
            parent = self._runs.get(data.get("parent", "").partition(".")[0])
            if parent or run_id in self._wanted:
                inherited = {*data.get("authors", ())}, bool(data.get("needs_person"))
                self._runs[run_id] = _Run(record, parent.top if parent else run_id, *inherited)
        if (run := self._runs.get(run_id)) is None:
            return
        is_value = kind in (*_RESULTS, EventType.RUN_SUBMITTED, EventType.GATE_AMENDED, EventType.GATE_CLOSED)
        if is_value and record["payload_digest"]:
            run.values.add(hashed := body and sha256(body).digest())
            if kind in (EventType.RUN_SUBMITTED, EventType.STEP_KEPT):
                run.kept.add(hashed)
        self._follow_people(run, record)
        self._follow_effects(run, record)

    def _node(self, run: _Run, step: str) -> Fields:
        return self._definition(run.first["data"]["version"]).node_of(step)

    def _follow_people(self, run: _Run, record: Fields) -> None:
        data, who = record["data"], record["principal"]
        match record["event_type"]:
            case EventType.STEP_COMPLETED if self._node(run, data["step"])["kind"] not in (
                "effect",
                "review",
            ):
                run.authors.add(who)
            case EventType.ACTION_REQUESTED | EventType.WAIT_REQUESTED:
                run.authors.add(who)
            case EventType.EVENT_RECEIVED | EventType.WAIT_CLOSED:
                run.authors.update(data.get("authors", ()))
            case EventType.STEP_OVERRIDDEN | EventType.GATE_AMENDED:
                is_author = not data.get("is_lowered")
                run.authors.update([who, *data.get("seconded_by", ())] * is_author)
                run.needs_person = True
            case EventType.VOTE_CAST if data["choice"] == "request_changes":
                run.authors.add(who)
            case EventType.GATE_CLOSED:
                run.needs_person |= data["outcome"] != "approved"
            case EventType.RUN_STOPPING | EventType.RUN_FINISHED:
                run.needs_person |= data["stop_reason"] in ("rejected", "expired")
                run.stopped_at = run.stopped_at or record["ts"]

    def _follow_effects(self, run: _Run, record: Fields) -> None:
        data = record["data"]
        match record["event_type"]:
            case EventType.RUN_FORKED:
                run.undone = data["undone"]
            case EventType.ROLLBACK_STARTED:
                run.rollbacks.append(data["rollback"])
            case EventType.EFFECT_STARTED:
                run.started[data["step"]] += 1
            case EventType.EFFECT_RETURNED:
                run.started[data["step"]] -= 1
            case EventType.STEP_STALE:
                del run.started[data["step"]]
            case EventType.EFFECT_SETTLED if not data["applied"]:
                del run.started[data["step"]]
            case EventType.STEP_COMPLETED | EventType.STEP_OVERRIDDEN | EventType.EFFECT_SETTLED:
                if (skill := self._node(run, data["step"])["skill"]).endswith(UNDO):
                    run.undos.append((record["ts"], skill.removesuffix(UNDO)))

    @property
    def unchecked(self) -> list[str]:
        """The forks whose runs the bundle does not hold."""
        return [fork for fork, source in self._sources.items() if source not in self._runs]

    def breaches(self) -> Iterator[tuple[Fields, Breach]]:
        """Each with the first record of its fork."""
        lineages = defaultdict[str, list[_Run]](list)
        for run in self._runs.values():
            lineages[self._root(run.top)].append(run)
        for run_id, source in self._sources.items():
            fork = self._runs[run_id]
            earlier = [it for it in lineages[self._root(run_id)] if it.top < run_id]
            try:
                require(source < run_id, "fork", "a fork is older than the run that it is from")
                if source in self._runs:
                    _check_source(fork, self._runs[source])
                _check_people(fork, earlier)
                self._check_effects(fork, earlier)
            except Breach as breach:
                yield fork.first, breach

    def _root(self, run_id: str) -> str:
        while self._sources.get(run_id, run_id) < run_id:
            run_id = self._sources[run_id]
        return run_id

    def _check_effects(self, fork: _Run, earlier: list[_Run]) -> None:
        applied, at = fork.first["data"].get("applied", {}), fork.first["ts"]
        undone = Counter(skill for run in earlier for ts, skill in run.undos if ts <= at)
        for run in filter(_is_business, earlier):
            is_stopped = run.stopped_at and run.stopped_at <= at
            require(is_stopped, "repeat", f"the run {run.first['run_id']} was still open when it was forked")
            for id in +run.started:
                if (skill := self._node(run, id)["skill"]).endswith(UNDO) or id in applied.get(skill, ()):
                    continue
                require(id in fork.undone, "repeat", f"the fork does not own to the earlier effect {id}")
                undone[skill] -= 1
                is_undone = undone[skill] >= 0 or not self._runs.keys() >= {*run.rollbacks}
                require(is_undone, "repeat", f"the fork says that {id} had been undone, and it had not")


def _is_business(run: _Run) -> bool:
    return run.first["data"]["workflow"] not in HOST_WORKFLOWS


def _check_source(fork: _Run, source: _Run) -> None:
    own, its = fork.first, source.first
    is_same = own["data"]["workflow"] == its["data"]["workflow"] and source.top == its["run_id"]
    require(is_same, "fork", "a fork is of another workflow than its run, or of a child run")
    require(own["principal"] == its["principal"], "self_approval", "a fork has not its run's requester")
    is_copied = b"" in source.values or fork.kept - {b""} <= source.values
    require(is_copied, "changed_plan", "a fork kept a request or an output that its run never had")


def _check_people(fork: _Run, earlier: list[_Run]) -> None:
    own = fork.first["data"]
    for run in filter(_is_business, earlier):
        dropped = run.authors - {fork.first["principal"], *own.get("authors", ())}
        require(not dropped, "self_approval", f"a fork has lost the author {min(dropped, default='')}")
        is_kept = own.get("needs_person") or not run.needs_person
        require(is_kept, "four_eyes", "a fork needs nobody, and a plan had been refused or left undecided")
