"""The transition function over random definitions and random events, wanted and unwanted."""

import copy
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from random import Random

import pytest

from foureyes import FoureyesError
from foureyes.engine import events
from foureyes.engine.state import OPEN, Known
from foureyes.engine.transition import transition
from foureyes.evidence.replay import replay
from foureyes.records import EDITION
from tests.support.engine import Engine
from tests.support.random_runs import TIERS, helpful_event, random_event, random_graph

GRAPHS = 150


class Watched(Engine):
    """Keeps its own account from the events alone, so that the engine's is not taken on trust."""

    def __init__(self, graph, request, seen, edition):
        self.seen = seen
        self.deliveries = set()
        self.approvers, self.opened_at, self.used = defaultdict(set), {}, set()
        self.authors, self.edition, self.need_a_person = set(), edition, set()
        self.starts, self.unsettled = defaultdict(list), set()
        self.parents, self.waits_for = {}, {}
        self.without_shortcuts = copy.copy(graph)
        self.without_shortcuts.shape = copy.copy(graph.shape)
        self.without_shortcuts.shape.straight_on = {}
        super().__init__(graph, request, edition)

    def apply(self, event):
        before = copy.deepcopy(self.run)
        untouched = self.run
        decision = self.decide(event)
        everything = Known(dict(self.steps), self.values, set(self.steps))
        again = transition(self.without_shortcuts, self.run, everything, event, self.now)
        assert again._replace(refusal=None) == decision._replace(refusal=None)
        assert (untouched, everything.steps) == (before, self.steps)

        self.count_vote(event)
        super().apply(event)
        new = sorted(
            (it for key, it in self.steps.items() if key not in everything.steps), key=lambda it: it.position
        )
        self.opened_at.update((it.key, self.now) for it in new)
        for it in decision.entries:
            if it.event_type == "step.overridden":
                assert self.graph.node_of(event.name).kind not in ("gate", "review")
                self.authors.update(event.operators)
                self.seen["override"] += 1
            elif it.event_type == "vote.cast" and event.choice == "request_changes":
                self.authors.add(event.voter.principal)
        if isinstance(event, events.Upgraded):
            self.edition = event.edition
            self.seen["upgrade"] += 1
        if self.authors and self.edition > 1:
            self.need_a_person.update(it.key for it in new if it.gate)
        self.follow_outcomes(event, decision)
        self.follow_spawns(event, [it for it in new if it.root])
        if isinstance(event, events.Settled | events.Upgraded):
            assert (self.run.state, self.run.stop_reason) == (before.state, before.stop_reason)
            assert (self.run.progress.marks, len(decision.entries)) == (before.progress.marks, 1)
            assert {f"{it.id.name}.{it.id.round}" for it in decision.assignments} <= self.unsettled
            self.check_state()
            return decision
        if before.state == "finished":
            assert (decision.run, decision.steps, decision.assignments) == (before, {}, [])
            assert {it.event_type for it in decision.entries} <= {"vote.refused"}
        elif (self.run, self.steps) != (before, everything.steps):
            assert decision.entries, "a change that leaves no record is not stored"
        for it in decision.assignments:
            self.check_inputs(it)
            if it.node.kind == "effect":
                self.check_approval(it)
        self.check_queue(event, decision, before)
        self.check_state()
        return decision

    def count_vote(self, event):
        if isinstance(event, events.Voted) and event.choice == "approve":
            key = f"{event.name}.{event.round}"
            is_in_time = key in self.opened_at and self.now < self.opened_at[key] + timedelta(hours=1)
            if is_in_time and event.voter.principal not in ("maker", "outsider", *self.authors):
                self.approvers[key, event.digest].add(event.voter.principal)

    def follow_outcomes(self, event, decision):
        """An effect is unsettled if it was withdrawn with a start that was not given back."""
        for it in decision.entries:
            key = it.data.get("step", "").partition(".")[2]
            if it.event_type == "effect.started":
                self.starts[key].append("kept")
            elif it.event_type == "effect.returned":
                self.starts[key][-1] = "given back"
                self.seen["start given back"] += 1
            elif it.event_type == "step.cancelled" and "kept" in self.starts[key]:
                self.unsettled.add(key)
            elif it.event_type == "effect.settled":
                self.unsettled.remove(key)
                step = self.steps[key]
                assert (step.state == "done", step.started) == (bool(event.output),) * 2
                self.seen["settled as applied" if event.output else "settled as not applied"] += 1
        assert sorted(self.run.progress.unsettled) == sorted(self.unsettled)

    def follow_spawns(self, event, children):
        if children:
            for spawn, child in zip(event.spawns, children, strict=True):
                self.parents[child.key] = self.run.key_of(event.attempt.name)
                self.waits_for[child.key] = [children[it].key for it in (*spawn.sees, *spawn.after)]
                self.seen[f"depth {child.depth}"] += 1

    def is_settled(self, key):
        children = (child for child, parent in self.parents.items() if parent == key)
        return self.steps[key].state not in OPEN and all(map(self.is_settled, children))

    def check_inputs(self, it):
        key, node = f"{it.id.name}.{it.id.round}", it.node
        outputs = {self.run.request, self.steps[key].input, *(step.output for step in self.steps.values())}
        assert {digest for shown in it.inputs for digest in shown.digests} <= outputs - {None}
        if node.kind == "child":
            assert all(self.steps[it].state == "done" and self.is_settled(it) for it in self.waits_for[key])
            self.seen["child after a sibling"] += bool(self.waits_for[key])
        elif node.after:
            sources = [self.run.key_of(edge.step) for edge in self.graph.static[node.name].edges]
            sources = [it for it in sources if it in self.steps]
            assert (
                any(self.steps[it].state == "done" and self.is_settled(it) for it in sources)
                or it.id.round > 1
            )
            if node.join == "all" and it.id.round == 1:
                assert all(map(self.is_settled, sources))
            self.seen[f"{node.join} join"] += len(sources) > 1
        assert it.id.round == 1 or node.name in self.graph.shape.rings

    def check_approval(self, it):
        node, [[digest]] = self.graph.nodes[it.node.gate], [shown.digests for shown in it.inputs]
        approval, needed = self.run.key_of(node.name), node.quorum
        if not isinstance(needed, int):
            amount = Decimal(self.values[digest]["sum"]["amount"])
            needed = next(people for top, people in TIERS.items() if amount <= Decimal(top))
        if not needed and approval in self.need_a_person:
            needed = 1
            self.seen["effect of 1 in a tier of 0"] += 1
        assert digest == self.step(node.subject).output
        assert len(self.approvers[approval, digest]) >= needed
        assert approval not in self.used
        self.used.add(approval)
        self.seen.update([f"effect of {needed}", f"effect in round {self.step(node.name).round}"])

    def check_queue(self, event, decision, before):
        if isinstance(event, events.Completed | events.WentStale):
            self.deliveries.remove(f"run.{before.key_of(event.attempt.name)}")
        for id in decision.withdrawn:
            self.deliveries.remove(id)
        self.deliveries.update(str(it.id) for it in decision.assignments)
        assert self.deliveries == {
            f"run.{it.key}" for it in self.steps.values() if it.state in ("queued", "dead")
        }

    def check_state(self):
        run, progress = self.run, self.run.progress
        open = Counter(it.state for it in self.steps.values() if it.state in OPEN)
        assert (progress.open, run.step_count) == (open, len(self.steps))
        assert run.step_count <= self.graph.bounds.steps
        assert (run.state == "finished") == (run.stop_reason is not None) == (not open)
        visible = {
            "running": open["queued"] or progress.timer,
            "waiting": open["waiting"],
            "blocked": open["dead"],
            "paused": progress.is_paused,
        }
        assert run.state == "finished" or visible[run.state]
        held = sum(tokens for it in self.steps.values() for tokens, _ in it.holds.values())
        assert progress.held_tokens == held
        assert progress.tokens + held <= (self.graph.bounds.tokens or 10**9)
        if run.stop_reason == "completed":
            assert progress.marks.keys() == self.graph.static.keys(), "a node was neither run nor skipped"
        self.seen.update([run.state, *(it.state for it in self.steps.values())])


def play(random, graph, seen):
    engine = Watched(graph, {"flag": random.random() < 0.9}, seen, random.choice([1, EDITION, EDITION]))
    events_after_the_end = 0
    for _ in range(random.choice([10, 60])):
        try:
            engine.apply(random_event(random, engine))
        except FoureyesError as error:
            seen[type(error).__name__] += 1
        if (events_after_the_end := events_after_the_end + (engine.run.state == "finished")) == 3:
            break
    for _ in range(500):
        if engine.run.state == "finished":
            break
        engine.apply(helpful_event(random, engine))
    assert engine.run.state == "finished"
    for _ in range(3 if engine.unsettled else 0):
        with suppress(FoureyesError):
            engine.apply(random_event(random, engine))
    seen[engine.run.stop_reason] += 1
    replayed = replay(graph.definition.model_dump(mode="json"), engine.records)
    assert (replayed.difference, replayed.steps) == (
        None,
        {key: it.state for key, it in engine.steps.items()},
    )


@pytest.mark.long
def test_every_run_can_finish_and_no_step_is_early_left_behind_or_round_a_gate():
    """Also A2, A3, A5, A6 and A8, and every run replays as identical."""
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
        *("effect of 0", "effect of 1", "effect of 2", "effect in round 2"),
        *("effect of 1 in a tier of 0", "upgrade", "start given back", "settled as applied"),
        "settled as not applied",
        *("all join", "any join", "depth 2", "child after a sibling", "SpawnRefused", "Busy"),
        *("override", "paused", "waiting", "blocked", "unresolved", "held", "joining"),
        *("completed", "rejected", "expired", "max_rounds", "no_route", "stale", "cancelled", "enough"),
        *("max_steps", "max_messages", "timed_out", "max_tokens", "max_attempts"),
    }
    assert reached - (+seen).keys() == set()
