"""The transition function over random cases: waits, branches, amendments, shared approvals and undos."""

import copy
from collections import Counter, defaultdict
from datetime import datetime
from random import Random

import pytest

from foureyes import FoureyesError
from foureyes.engine import events
from foureyes.engine.state import OPEN, Known
from foureyes.engine.transition import transition
from foureyes.evidence.authority import Authority
from foureyes.evidence.controls import RunCheck
from foureyes.evidence.demands import Demands
from foureyes.evidence.explain import explain
from foureyes.evidence.replay import replay
from tests.support.engine import Engine
from tests.support.random_cases import helpful_event, random_event, random_graph

GRAPHS = 80


class Everyone(Authority):
    def was_published(self, version, at):
        return True

    def groups_of(self, principal, at):
        return {"risk"}


class Watched(Engine):
    """Keeps its own account from the records, and has the verifier read them too."""

    def __init__(self, graph, seen):
        self.seen, self.deliveries, self.unused, self.starts = seen, set(), [], {}
        self.standing, self.approved = defaultdict(list), set()
        self.without_shortcuts = copy.copy(graph)
        self.without_shortcuts.shape = copy.copy(graph.shape)
        self.without_shortcuts.shape.straight_on = {}
        super().__init__(graph, {"flag": True, "again": False})

    def apply(self, event):
        if isinstance(event, events.Completed) and self.is_unstarted_effect(event.attempt.name):
            raise FoureyesError("The host takes no result for an effect that was not let start.")
        if isinstance(event, events.EffectStarted):  # each start is another attempt's
            event = event._replace(attempt=event.attempt._replace(number=len(self.records)))
        elif isinstance(event, events.StartReturned):
            number = self.starts.get(event.attempt.name) or 0
            if not number:
                raise FoureyesError("Only the attempt that holds a start can give it back.")
            event = event._replace(attempt=event.attempt._replace(number=number))
        before, steps, now = copy.deepcopy(self.run), dict(self.steps), self.now
        made = super().apply(event)
        everything = Known(steps, self.values, set(steps), self.results)
        again = transition(self.without_shortcuts, before, everything, event, now)
        assert again._replace(refusal=None) == made._replace(refusal=None)
        assert made.entries or (self.run, self.steps) == (before, steps), "a change with no record is lost"
        for it in made.entries:
            self.seen[f"{it.event_type} {it.data.get('outcome', '')}".strip()] += 1
            self.follow(it, steps)
        if isinstance(event, events.Completed | events.WentStale):
            self.deliveries.remove(f"run.{before.key_of(event.attempt.name)}")
        self.deliveries = self.deliveries - set(made.withdrawn) | {str(it.id) for it in made.assignments}
        self.check_state()
        return made

    def is_unstarted_effect(self, name):
        step = self.steps.get(self.run.key_of(name))
        return step and name in self.graph.effects and not step.started

    def follow(self, entry, earlier):
        data, kind = entry.data, entry.event_type
        step = self.steps.get(data.get("step", "").partition(".")[2])
        if kind in ("effect.started", "effect.returned"):
            self.starts[step.name] = data["attempt"] if kind == "effect.started" else None
        elif kind == "event.received":
            self.unused.append(entry.payload)
        elif (
            kind == "wait.closed"
            and data["outcome"] == "done"
            and self.graph.traits_of(step.name).kind == "event"
        ):
            assert entry.payload == self.unused.pop(0), "events are used once, and in order"
            self.seen["kept event"] += step.key not in earlier
        elif kind == "gate.closed" and data["outcome"] == "approved":
            self.approved.add((data["gate"], data["digest"]))
        elif kind == "gate.amended":
            self.seen["lowered" if data["is_lowered"] else "edited"] += 1
        elif kind == "step.scheduled" and "undoes" in data:
            assert self.standing[data["gate"]][-1] == data["undoes"]
            failed = [it for it in self.steps.values() if it.approval == step.approval and it.state != "done"]
            assert [it.started for it in failed if not it.undoes] == [False]
        elif kind == "step.scheduled" and "gate" in data:
            assert (data["gate"], *data["inputs"].values()) in self.approved
        elif kind in ("step.completed", "step.overridden") and step.approval:
            standing = self.standing[f"run.{step.approval}"]
            self.seen[f"undone {len(standing)}" if step.undoes else f"applied {len(standing) + 1}"] += 1
            standing.pop() if step.undoes else standing.append(data["step"])
        if kind in ("step.scheduled", "wait.opened") and step.name in self.graph.static and step.round == 1:
            self.check_edges(self.graph.static[step.name])

    def check_edges(self, node):
        """A node with one way in, from a gate or a wait, starts only on an outcome that its edge takes."""
        for edge in node.edges if len(node.edges) == 1 else ():
            if outcomes := self.graph.static[edge.step].outcomes:
                had = {it.outcome for it in self.steps.values() if it.name == edge.step}
                assert not had.isdisjoint(edge.on or outcomes[:1])
                self.seen.update(f"branch on {it}" for it in had & set(edge.on))

    def check_state(self):
        run, progress, steps = self.run, self.run.progress, self.steps.values()
        open = Counter(it.state for it in steps if it.state in OPEN)
        assert (progress.open, run.step_count) == (open, len(self.steps))
        assert (run.state == "finished") == (not open)
        work = [it for it in steps if it.name.partition("-")[0] in self.graph.work]
        delivered = [it for it in work if it.state in ("queued", "dead", "waiting")]
        assert self.deliveries == {f"run.{it.key}" for it in delivered}
        waits = [it for it in steps if it.state == "waiting" and self.graph.wait_of(it.name)]
        listening = [it.key for it in waits if self.graph.traits_of(it.name).kind == "event"]
        assert [key for _, key in progress.listening] == listening
        assert not (listening and self.unused and not progress.ending), "an event is kept from a wait"
        assert all(it.due_at for it in waits if self.graph.traits_of(it.name).kind != "run")
        assert all(it.due_at <= datetime.fromisoformat(it.until) for it in waits if it.until)
        if run.stop_reason == "undone":
            assert not any(self.standing[f"run.{it.approval}"] for it in steps if it.undoes)
        if run.stop_reason == "completed":
            assert progress.marks.keys() == self.graph.static.keys(), "a node was neither run nor skipped"


def play(random, graph, seen):
    engine = Watched(graph, seen)
    unlucky, after_the_end = random.choice([5, 60]), 0
    for number in range(600):
        is_random = number < unlucky or engine.run.state == "finished"
        try:
            engine.apply((random_event if is_random else helpful_event)(random, engine))
        except FoureyesError as error:
            seen[type(error).__name__] += 1
        if (after_the_end := after_the_end + (engine.run.state == "finished")) == 4:
            break
    assert engine.run.state == "finished"
    seen[engine.run.stop_reason] += 1

    definition = graph.definition.model_dump(mode="json")
    replayed = replay(definition, engine.records)
    assert (replayed.difference, replayed.steps) == (
        None,
        {key: it.state for key, it in engine.steps.items()},
    )
    assert not [it.text for it in explain(definition, engine.records) if "caused the record" in it.text]
    check = RunCheck(engine.records[0].fields, Demands(definition), Everyone())
    for record in engine.records:
        check.add(record.fields, record.body, 2)


@pytest.mark.long
def test_every_case_can_finish_and_no_event_is_used_twice_nor_an_effect_undone_out_of_turn():
    """And each replays as identical, is explained, and breaks none of the verifier's rules."""
    seen = Counter()
    for seed in range(GRAPHS):
        random = Random(seed)
        graph = random_graph(random)
        for _ in range(4):
            try:
                play(random, graph, seen)
            except Exception as error:
                error.add_note(f"The seed was {seed}.")
                raise

    reached = {
        *("kept event", "event.late", "wait.reminded", "wait.closed withdrawn", "child.started"),
        *(f"wait.answered {it}" for it in ("done", "expired", "failed")),
        *(f"branch on {it}" for it in ("approved", "rejected", "done", "expired", "failed")),
        *("lowered", "edited", "applied 3", "undone 2", "undone 1", "effect.settled", "effect.refused"),
        *("completed", "undone", "expired", "failed", "cancelled", "no_route", "max_rounds"),
    }
    assert reached - (+seen).keys() == set()
