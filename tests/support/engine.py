"""Drives the transition function with no host, from definitions written as data."""

import json
from datetime import UTC, datetime

from foureyes.engine.events import Attempt, Completed, Died, Spawn, Submitted, Voted
from foureyes.engine.state import Known, Missing, Progress, RunState, Voter
from foureyes.engine.transition import transition
from foureyes.records import EDITION, Record, encode, payload_digest
from foureyes.workflow.definition import Definition
from foureyes.workflow.graph import Graph


def step(name, after=None, **fields):
    return {"kind": "step", "name": name, "after": after, "role": "execute", "skill": name, **fields}


def child(name, **fields):
    return {"kind": "child", "name": name, "role": "execute", "skill": name, **fields}


def review(name, after, subject, **fields):
    own = {"kind": "review", "role": "approve", "subject": subject, "redo": subject, "sees": [subject]}
    return step(name, after, **{**own, **fields})


def effect(name, after, gate, subject, **fields):
    return step(name, after, **{"kind": "effect", "role": "apply", "gate": gate, "sees": [subject], **fields})


def gate(name, after, subject, **fields):
    return {
        "kind": "gate",
        "name": name,
        "after": after,
        "subject": subject,
        "redo": subject,
        "group": "risk",
        **fields,
    }


def end(name, after, **fields):
    return {"kind": "end", "name": name, "after": after, "stop_reason": name, **fields}


def wait(kind, name, after=None, **fields):
    return {"kind": kind, "name": name, "after": after, **fields}


def money(amount, currency="USD"):
    return {"amount": amount, "currency": currency}


def tiers(field, quorums):
    return {
        "field": field,
        "tiers": [{"up_to": money(top), "quorum": people} for top, people in quorums.items()],
    }


def graph_of(*nodes, **fields):
    return Graph(Definition.from_data({"name": "flow", "owner": "tests", "nodes": nodes, **fields}))


def attempt(name):
    """By a worker that does nothing else."""
    return Attempt(name, 1, f"worker/{name}", None)


def voter(who, *groups, **limits):
    return Voter(who, ("checker",), groups or ("risk",), limits)


class Engine:
    """Like the host, it shows the function only what that asks for."""

    def __init__(self, graph, request="text", edition=EDITION, draw=None):
        self.draw = draw
        self.graph, self.steps, self.values = graph, {}, {}
        self.entries, self.assigned, self.records, self._stored = [], {}, [], {}
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        self.run = RunState("run", "maker", self.store(request), Progress())
        self.apply(Submitted(edition=edition))

    def store(self, value):
        stored = len(self.values).to_bytes(16), json.dumps(value).encode()
        digest = payload_digest(*stored)
        self.values[digest], self._stored[digest] = value, stored
        return digest

    def decide(self, event):
        known = Known({}, {}, set(), results := {}, draws := [])
        self.results = results
        while True:
            try:
                return transition(self.graph, self.run, known, event, self.now)
            except Missing as missing:
                known.steps.update((key, self.steps[key]) for key in missing.steps)
                known.values.update((digest, self.values[digest]) for digest in missing.values)
                results.update((key, self.store(value)) for key, value in missing.results.items())
                draws += [self.draw() for _ in range(missing.draws)]
                if missing.family:
                    known.steps.update(
                        (it.key, it) for it in self.steps.values() if it.root == missing.family
                    )
                    known.families.add(missing.family)

    def apply(self, event):
        decision = self.decide(event)
        self.run = decision.run
        self.steps.update(decision.steps)
        self.entries += decision.entries
        for it in decision.entries:
            place = {
                "tenant": "acme",
                "chain": "run",
                "run_id": "run",
                "seq": len(self.records) + 1,
                "prev": "",
            }
            line = encode(it, ts=self.now.isoformat(), **place, on_behalf_of="maker", responsible="tests")
            self.records.append(Record(line, *self._stored.get(it.payload, ())))
        self.assigned.update((it.id.name, it) for it in decision.assignments)
        return decision

    def step(self, name):
        return self.steps[self.run.key_of(name)]

    def named(self, *states):
        return sorted(it.name for it in self.steps.values() if it.state in states)

    @property
    def queued(self):
        return self.named("queued")

    def shown(self, name):
        """What the step's latest round was given."""
        shown = [
            ([self.values[digest] for digest in it.digests], it.is_list) for it in self.assigned[name].inputs
        ]
        return [values if is_list else next(iter(values), None) for values, is_list in shown]

    def complete(self, name, output=None, **fields):
        return self.apply(Completed(attempt(name), self.store(output), **fields)).run

    def spawn(self, skill, input=None, **edges):
        return Spawn("execute", skill, 1, self.store(input), **edges)

    def die(self, name, cause="error", **fields):
        return self.apply(Died(attempt(name), cause, None, **fields)).run

    def vote(self, name, choice="approve", who="ann"):
        step = self.step(name)
        return self.apply(
            Voted(name, step.round, voter(who), choice, step.gate.digest, self.store({"reason": "r"}))
        ).run
