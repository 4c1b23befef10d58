"""Workflows in YAML and JSON: what is read, what is refused, and what is written back."""

import json
import re
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foureyes.errors import InvalidInput
from foureyes.money import usd
from foureyes.workflow.definition import Definition
from foureyes.workflow.document import FILE_BYTES
from foureyes.workflow.file_schema import file_schema
from foureyes.workflow.files import load_workflow, read_yaml
from foureyes.workflow.mermaid import as_mermaid
from foureyes.workflow.problems import InvalidDefinition
from foureyes.workflow.yaml_text import as_yaml

DOCS = Path(__file__).parents[2] / "docs"
REFUND = re.search(r"```yaml\n(.*?)```", (DOCS / "reference/yaml.md").read_text(), re.S)[1]
ONE_STEP = "name: job\nowner: tests\nnodes:\n  - name: work\n    role: execute\n    skill: work\n"
GROWING = """
name: growing
owner: tests
nodes:
  - {name: draft, role: execute, skill: draft, after: null, spawns: [probe], sees: [{step: critic, last: 1}]}
  - {name: probe, kind: child, role: execute, skill: probe, spawns: [probe], timeout: PT1M30S}
  - name: critic
    after: draft
    role: triage
    skill: critic
    sees: [{step: draft, spawned: true}]
    loops: [{to: draft, when: critic.score < 3, max_rounds: 4}]
    stops: [{when: critic.hopeless, stop_reason: given_up}]
  - {name: other, role: execute, skill: other}
  - {name: first, role: execute, skill: first, after: [critic, other], join: any}
  - {name: vet, kind: review, role: approve, skill: vet, after: first, subject: first,
     sees: [first], redo: first}
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(content, name="flow.yaml"):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


def test_words_times_and_dates_stay_text_and_fractions_stay_exact(file):
    text = "on: [no, Yes, off, 1:30, 2026-01-31, 010, 0x1F, 1_000, .inf, '5', true, ~, -7, 0.1]\n200: ok"
    words = ["no", "Yes", "off", "1:30", "2026-01-31", "010", "0x1F", "1_000", ".inf", "5"]
    assert read_yaml(file(text)) == {
        "on": [*words, True, None, -7, Decimal("0.1")],
        "200": "ok",
    }


@pytest.mark.parametrize("name", ["flow.yaml", "flow.json"])
def test_an_amount_that_no_float_holds_is_read_exactly(file, name):
    text = """{"name": "job", "owner": "t", "nodes": [{"name": "a", "role": "r", "skill": "s"}],
        "bounds": {"cost": {"amount": 999999999999999.99, "currency": "USD"}}}"""
    assert load_workflow(file(text, name)).bounds.cost == usd("999999999999999.99")


def test_a_merge_fills_in_only_the_keys_that_are_not_given(file):
    history = load_workflow(file(REFUND)).nodes[3]
    assert (history.name, history.skill, history.retry.attempts) == ("history", "find_refunds", 3)
    assert read_yaml(file("a: &a {x: 1}\nb: {y: 0, <<: [*a, {x: 2, y: 2}]}"))["b"] == {"x": 1, "y": 0}


def test_a_file_saved_on_windows_has_the_same_version(file):
    saved = "\ufeff" + REFUND.replace("\n", "\r\n")
    assert load_workflow(file(saved)).canonical() == load_workflow(file(REFUND)).canonical()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("timeout: 30", "`timeout` must be a whole number and a unit"),
        ("timeout: 01:30", "`timeout` must be a whole number and a unit"),
        ("timeout: ten minutes", "`timeout` must be a whole number and a unit"),
        ("timeout: 0s", "`timeout` must be from 1ms to 3650d"),
        ("timeout: 4000d", "`timeout` must be from 1ms to 3650d"),
        ("version: true", "`version` must be a whole number"),
        ("version: 010", "`version` must be a whole number"),
        ("prompt: 12", "`prompt` must be text, so put it in quotes"),
        ("promt: Hello", "`promt` is not a known key"),
        ("kind: stage", "`kind` must be one of step, review"),
        ("sees: request", "`sees` must be a list"),
        ("sees: [{step: request, unseen: no}]", "`sees.0.unseen` must be true or false"),
        ("sees: [{step: request, last: 0}]", "`sees.0.last` must be greater than or equal to 1"),
        ("sees: [Request]", "`sees.0` must be a lower-case letter, then"),
        ("after: {when: x}", "`after.step` is missing"),
        ("after: {step: a, group: 1}", "`after.group` must be text"),
        ("max_cost: {amount: 0.001, currency: USD}", "USD has 2 decimal places"),
        ("output_schema: {maximum: 9007199254740993}", "`output_schema.maximum` has more digits"),
        ("output_schema: {maximum: 0.12345678901234567890}", "`output_schema.maximum` has more digits"),
    ],
)
def test_a_bad_value_is_one_problem_with_its_step_and_line(file, line, cause):
    with pytest.raises(InvalidDefinition) as refused:
        load_workflow(file(f"{ONE_STEP}    {line}\n"))
    [problem] = refused.value.problems
    assert problem.node == "work"
    assert cause in problem.text
    assert problem.text.endswith("(flow.yaml:7)")


def test_every_problem_of_a_graph_has_the_line_of_its_step(file):
    text = GROWING.replace("critic.score < 3", "critic.score <").replace(
        "skill: other", "skill: o, sees: [vet]"
    )
    with pytest.raises(
        InvalidDefinition, match=r"'critic': .* \(flow.yaml:7\); at 'other': .* \(flow.yaml:14\)"
    ):
        load_workflow(file(text))


def test_a_cycle_with_no_bound_is_refused_by_its_names(file):
    with pytest.raises(InvalidDefinition, match=r"draft -> critic -> draft has no bound.*flow.yaml:5"):
        load_workflow(file(GROWING.replace("after: null", "after: critic")))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- a\n- b", r"top: it must be a mapping .*flow.yaml:1"),
        ("name: job\nnodes: []", r"`owner` is missing .*`nodes` must have at least 1 item.*flow.yaml:2"),
        (ONE_STEP + "  - work", r"'node 2': it must be a mapping .*flow.yaml:7"),
        (ONE_STEP + "input_schema: {type: text}", r"schema is not valid .*flow.yaml:7"),
    ],
)
def test_a_problem_outside_any_step_has_its_line(file, text, cause):
    with pytest.raises(InvalidDefinition, match=cause):
        load_workflow(file(text))


def doubling(seed, times):
    return f"a0: &a0 {seed}\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(times))


REFUSED = {
    "2: the key 'a' is on line 1 already": "a: 1\n'a': 2",
    "1: YAML reads `!` as a tag": "when: !triage.in_scope",
    "2: YAML reads `!` as a tag": "a: 1\nwhen: ! triage.in_scope",
    "1: YAML would drop the text": "prompt: Größe of case #12",
    "1: a value is missing": "when:\nname: a",
    "1: a key must be text": "prompt: {{name}}",
    "1: .plan.amount. has no value. Put quotes": "title: {plan.amount} to pay",
    "2: a second document": "a: 1\n---\na: 2",
    "1: the alias .a names no value": "a: &a [*a]",
    "1: `<<` takes a mapping": "<<: text",
    "2: .* Indent with spaces": "a:\n\tb: 1",
    "1: .* put quotes around": "prompt: Note: this",
    "2: the text is not UTF-8": b"a: 1\nb: caf\xe9",
    "1: YAML cannot hold U.0085": "a: 'b\x85c'",
    "1: .* invalid Unicode": 'a: "\\ud800"',
    "1: a number has at most 40": "a: " + "9" * 5000,
    "1: this is nested more than 64": "[" * 100_000,
    "2: this is nested more than 64": f"a: &a {'[' * 40}{']' * 40}\nb: {'[' * 40}*a{']' * 40}",
    r"\d+: .* limit of 125,000 values": doubling("x", 40),
    r"\d+: .* limit of 8,388,608 characters": doubling("x" * 100_000, 10),
    " is over the limit of 8 MiB": "#" * (FILE_BYTES + 1),
    " is empty": "# nothing\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_yaml_would_misread_or_blow_up_is_refused_at_its_line(file, cause):
    with pytest.raises(InvalidInput, match=f"^flow.yaml:?{cause}"):
        read_yaml(file(REFUSED[cause]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"a": 1,\n"a": 2}', "2: the key 'a'"), ('{\n// note\n"a": 1}', "2: .* not valid JSON")],
)
def test_json_is_strict(file, text, cause):
    with pytest.raises(InvalidInput, match=f"^flow.json:{cause}"):
        read_yaml(file(text, "flow.json"))


TRAPS = [
    "no",
    "null",
    "~",
    "1e3",
    "1:30",
    "010",
    "+1",
    "<<",
    "!a",
    "a #1",
    " a\n",
    "a\n\n",
    "\\ud83d\\ude00",
    "",
]
texts = st.sampled_from(TRAPS) | st.text() | st.text(" \n\t\r#:-'\"\\a1\x85\u2028\ufeff\u202e😀")
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**52), 2**52) | st.floats(-1e15, 1e15) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)
durations = st.timedeltas(timedelta(microseconds=1), timedelta(days=3650))


@pytest.mark.long
@settings(deadline=None, max_examples=300)
@given(texts, values, durations | st.integers(1, 10**9).map(lambda it: timedelta(milliseconds=it)))
def test_g2_any_definition_reads_back_with_the_same_version(tmp_path_factory, text, value, duration):
    node = {"name": "no", "role": "on", "skill": "null", "prompt": text, "tools": [text], "timeout": duration}
    definition = Definition.from_data(
        {"name": "y", "owner": "1", "nodes": [{**node, "kind": "step", "output_schema": {"const": value}}]}
    )
    written = as_yaml(definition)
    assert written.replace("\n", "").isprintable()
    forms = [
        ("a.yaml", written),
        ("a.json", definition.canonical().decode()),
        ("a.json", json.dumps(definition.model_dump(mode="json"), indent="\t")),
    ]
    for name, content in forms:
        path = tmp_path_factory.getbasetemp() / name
        path.write_bytes(content.encode())
        assert load_workflow(path).canonical() == definition.canonical()


@pytest.mark.parametrize("text", [REFUND, GROWING], ids=["refund", "growing"])
def test_g2_conditions_loops_and_tiers_survive_and_each_form_fits_the_schema(file, text):
    definition = load_workflow(file(text))
    validator = jsonschema_rs.Draft202012Validator(file_schema())
    for form in (text, as_yaml(definition), definition.canonical()):
        assert load_workflow(file(form)).canonical() == definition.canonical()
        validator.validate(json.loads(json.dumps(read_yaml(file(form)), default=float)))


@pytest.mark.parametrize(
    "line", ["timeout: 30", "timeout: soon", "promt: a", "kind: gate", "gate: a", "after: 1", "version: '1'"]
)
def test_the_schema_refuses_the_keys_and_types_that_the_loader_does(file, line):
    path = file(f"{ONE_STEP}    {line}\n")
    assert not jsonschema_rs.is_valid(file_schema(), read_yaml(path))
    with pytest.raises(InvalidDefinition):
        load_workflow(path)


def test_the_published_schema_is_current():
    published = json.loads((DOCS / "workflow.schema.json").read_text())
    assert published == file_schema(), "Run: foureyes workflows schema > docs/workflow.schema.json"


def test_a_flowchart_shows_conditions_joins_loops_and_children(file):
    lines = [line.strip() for line in as_mermaid(load_workflow(file(GROWING))).splitlines()]
    assert {
        "n_request --> n_draft",
        'n_draft ==>|"spawns"| n_probe',
        'n_critic -.->|"when critic.score #60; 3<br>at most 4 rounds"| n_draft',
        'n_critic -->|"when critic.hopeless"| n_0_critic(["given_up"])',
        'n_first["first<br>step first, by execute<br>waits for any"]',
        'n_vet -.->|"changes requested<br>at most 3 rounds"| n_first',
    } <= set(lines)


def test_text_in_a_flowchart_cannot_leave_its_label():
    text = '"]\nclick a href <img src=x> `*b*` %%{init} $$ #35; \x1b\u202e'
    node = {"kind": "step", "name": "end", "role": "r", "skill": "s", "when": text}
    chart = as_mermaid(Definition.from_data({"name": "job", "owner": "t", "nodes": [node]}))
    label = re.fullmatch(
        r' +n_end\["end<br>step s, by r<br>when ((?:[\w =]|#\d+;)+)"\]', chart.splitlines()[2]
    )
    shown = re.sub(r"#(\d+);", lambda it: chr(int(it[1])), label[1])
    assert shown == r'"] click a href <img src=x> `*b*` %%{init} $$ #35; \x1b\u202e'


@pytest.mark.parametrize("key", ["k" * 1100, "\x1f" * 200, '": "'], ids=["long", "escaped", "quotes"])
@pytest.mark.parametrize("colon", [":", "\n:\n"])
def test_a_key_of_any_length_reads_back_wherever_json_puts_its_colon(tmp_path, key, colon):
    node = {"kind": "step", "name": "a", "role": "r", "skill": "s", "output_schema": {"const": {key: None}}}
    definition = Definition.from_data({"name": "y", "owner": "o", "nodes": [node]})
    as_json = json.dumps(definition.model_dump(mode="json"), separators=(",", colon))
    for name, content in [("a.json", as_json), ("a.yaml", as_yaml(definition))]:
        (tmp_path / name).write_text(content)
        assert load_workflow(tmp_path / name).canonical() == definition.canonical()
