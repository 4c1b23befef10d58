"""Workflow files, and the engine's limits on a run. None needs a host."""

import json
from functools import partial
from random import Random

from foureyes import StepFailed, load_workflow
from foureyes.engine.events import Completed
from foureyes.limits import MIB
from foureyes.skills import citations
from foureyes.workflow.schemas import Schema
from tests.limits.case import Cases
from tests.support.engine import Engine, attempt, child, end, graph_of, money, step

case = CASES = Cases()
HEAD = "name: w\nowner: o\nnodes: [{name: a, role: r, skill: s}]\n"


def loading(folder, text, name="flow.yaml"):
    (folder / name).write_text(text)
    return partial(load_workflow, folder / name)


@case("workflow file: bytes", "limit of 8 MiB", 8 * MIB, 100 * MIB)
def _(folder, n):
    return loading(folder, HEAD + "#" * (n - len(HEAD)))


@case("workflow file: values", "limit of 125,000 values", 80_000, 2_500_000, past=125_001)
def _(folder, n):
    return loading(folder, f"{HEAD}input_schema: {{examples: [{'0,' * n}]}}")


@case("JSON workflow file: values", "limit of 125,000 values", 80_000, 2_500_000, past=125_001)
def _(folder, n):
    flow = {"name": "w", "owner": "o", "nodes": [step("a", [])], "input_schema": {"examples": [""] * n}}
    return loading(folder, json.dumps(flow, separators=(",", ":")), "flow.json")


@case("workflow file: aliases, doubled N times", "limit of 125,000 values", 13, 1_000, past=16)
def _(folder, n):
    doubled = "".join(f", &a{it + 1} [*a{it}, *a{it}]" for it in range(n))
    return loading(folder, f"{HEAD}input_schema: {{examples: [&a0 0{doubled}]}}")


@case("workflow file: nesting", "more than 64 levels", 64, 4_000_000)
def _(folder, n):
    return loading(folder, f"{HEAD}input_schema: {{examples: {'[' * (n - 2)}{']' * (n - 2)}}}")


@case("workflow file: digits", "at most 40 characters", 40, 8_000_000, within=False)
def _(folder, n):
    return loading(folder, f"{HEAD}format: {'1' * n}")


def completing(run, output, **fields):
    event = Completed(attempt("a"), run.store(output), **fields)

    def complete():
        decision = run.decide(event)
        if decision.run.stop_reason in ("failed", "max_steps"):
            raise StepFailed(decision.run.detail)

    return complete


def condition(name, text, output, within, past, far, says="limit of 20,000,000"):
    @case(f"condition: {name}", says, within, far, past=past)
    def _(folder, n):
        return completing(Engine(graph_of(step("a"), end("over", "a", when=text))), output(n))


def numbers(n):
    return list(range(n))


def letters(n):
    return "".join(Random(0).choices("ab", k=n))


condition("values read", "size(a) > 0", numbers, 125_000, 140_000, 600_000)
condition("lists read", "size(a) > 0", lambda n: [[]] * n, 32_000, 35_000, 1_300_000)
condition("amounts read", "size(a) > 0", lambda n: [money("1.00")] * n, 11_000, 13_000, 100_000)
condition("items of a macro", "a.all(x, x >= 0)", numbers, 9_999, 10_001, 20_000, "limit of 10,000 items")
condition("a search in a macro", "a.all(x, x in a)", numbers, 1_500, 1_600, 600_000)
condition("filter", "size(a.filter(x, x >= 0)) > 0", numbers, 2_100, 2_300, 600_000)
condition("a pattern", "!a.matches('a[ab]{900}c')", letters, 21_000, 23_000, 4_000_000)
condition("contains", "!a.contains(a + 'b')", lambda n: "a" * n, 24_000, 26_000, 4_000_000)
condition("doubling", f"size([a]{'.map(x, x + x)' * 10}[0]) > 0", letters, 1_000, 10_000, 4_000_000)


@case("conditions of one event", "limit of 20,000,000", 6, 499, past=7)
def _(folder, n):
    nodes = [step(f"n{it}", "a", when=f"size(a) > {it}") for it in range(n)]
    return completing(Engine(graph_of(step("a"), *nodes)), numbers(20_000))


def schema(name, it, value, within, past, far):
    @case(f"schema: {name}", "limit of 50,000,000", within, far, past=past)
    def _(folder, n):
        return partial(Schema(json.loads(json.dumps(it))).check, value(n), "output")


def nested(n):
    return json.loads("[" * n + "]" * n)


TWICE = {"allOf": [{"items": {"$ref": "#"}}] * 2}
schema("recursion", TWICE, nested, 13, 15, 64)
schema("a pattern", {"not": {"pattern": "a[ab]{900}c"}}, letters, 54_000, 56_000, 4_000_000)
schema(
    "backtracking", {"items": {"pattern": r"^(a+)+\1b|a"}}, lambda n: ["a" * 7] * n, 30_000, 34_000, 400_000
)
schema(
    "enum", {"items": {"enum": [[it] for it in range(5_000)]}}, lambda n: [[4_999]] * n, 5_500, 6_000, 500_000
)
schema("checks", {"items": {"allOf": [{"minimum": 0}] * 9}}, lambda n: [0] * n, 330_000, 340_000, 2_000_000)


@case("children of a step", "fan-out limit of 10,000", 10_000, 200_000)
def _(folder, n):
    run = Engine(graph_of(step("a", spawns=["c"]), child("c")))
    return completing(run, None, spawns=[run.spawn("c")] * n)


@case("steps of a run", "more than 200,000 steps", 200_000, 209_000)
def _(folder, n):
    run = Engine(graph_of(step("a", spawns=["c"]), child("c")))
    run.run = run.run._replace(step_count=199_000)
    return completing(run, None, spawns=[run.spawn("c")] * (n - 199_000))


@case("bytes that a step sees", "more than 56 MiB", 56 * MIB, 256 * MIB)
def _(folder, n):
    return completing(Engine(graph_of(step("a"), step("b", "a", sees=["a"]))), None, size=n)


@case("citations", "at most 200 citations", 200, 1_000_000)
def _(folder, n):
    return partial(citations.check, ["a"] * n, [("a", "text")], "")
