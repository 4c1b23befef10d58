"""Drives the transition function with no host, from definitions written as data."""

import hashlib
import json
from datetime import UTC, datetime

from foureyes.engine.events import Attempt, Completed, Submitted
from foureyes.engine.state import Known, RunState
from foureyes.engine.transition import transition
from foureyes.workflow.definition import Definition
from foureyes.workflow.graph import Graph


def step(name, after=None, **fields):
    return {"kind": "step", "name": name, "after": after, "role": "execute", "skill": name, **fields}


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


def money(amount, currency="USD"):
    return {"amount": amount, "currency": currency}


def tiers(field, quorums):
    return {
        "field": field,
        "tiers": [{"up_to": money(top), "quorum": people} for top, people in quorums.items()],
    }


def graph_of(*nodes, **fields):
    return Graph(
        Definition.from_data({"name": "flow", "owner": "tests", "nodes": nodes, **fields}), "version"
    )


class Engine:
    def __init__(self, graph, request="text"):
        self.graph, self.steps, self.values = graph, {}, {}
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        self.run = RunState("run", "maker", self.store(request))
        self.apply(Submitted())

    def store(self, value):
        digest = hashlib.sha256(f"{len(self.values)} {json.dumps(value)}".encode()).hexdigest()
        self.values[digest] = value
        return digest

    def apply(self, event):
        decision = transition(self.graph, self.run, Known(self.steps, self.values), event, self.now)
        self.run = decision.run
        self.steps = {**self.steps, **{it.name: it for it in decision.steps}}
        return decision

    def complete(self, name, output):
        return self.apply(Completed(Attempt(name, 1, "worker", None), self.store(output))).run
