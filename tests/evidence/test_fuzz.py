"""Whatever is done to a bundle, there is a verdict or an `InvalidInput`, and nothing altered passes."""

import json
import random
from contextlib import suppress
from datetime import datetime
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from foureyes import verify
from foureyes.errors import InvalidInput, NotFound
from foureyes.evidence.bundle import Bundle
from foureyes.evidence.explain import explain
from foureyes.evidence.notes import read_keys, text_of
from foureyes.evidence.replay import replay
from foureyes.evidence.report import Report
from tests.support.bundles import forged, member

ODD = [
    None,
    True,
    -1,
    0,
    2**63,
    1.5,
    "",
    "x",
    "a.b.c",
    "\0",
    "2026-01-01",
    "0001-01-01T00:00:00+23:00",
    [],
    [[]],
    {},
]
CASES = [15, pytest.param(500, marks=[pytest.mark.slow, pytest.mark.timeout(600)])]


def garbled(rng, data):
    at, length = rng.randrange(len(data) + 1), rng.choice([1, 1, 2, 8, 200])
    noise = rng.choice([b"", rng.randbytes(length), b"\xff" * length, b"\0" * length, b"\n", b"9" * length])
    return rng.choice(
        [data[:at] + noise + data[at + len(noise) :], data[:at] + noise + data[at + length :], data[:at]]
    )


def retyped(rng, value):
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.1:
        return rng.choice(ODD)
    value, key = value.copy(), rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.15:
        del value[key]
    else:
        value[key] = retyped(rng, value[key])
    return value


def mutated(rng, name, data):
    lines, choice = data.splitlines(True) or [b"{}"], rng.random()
    at = rng.randrange(len(lines))
    if choice < 0.5 and ".json" in name:
        lines, at = (lines, at) if name.endswith("l") else ([data], 0)
        lines[at] = json.dumps(retyped(rng, json.loads(lines[at]))).encode() + b"\n"
    elif choice < 0.7:
        lines[at : at + 1] = rng.choices(lines, k=rng.randrange(3))
    else:
        return garbled(rng, data)
    return b"".join(lines)


def write_mutant(rng, source, target):
    if rng.random() < 0.3:
        data = source.read_bytes()
        at = rng.choice([0, data.index(b"PK\1\2"), len(data) - 22])
        target.write_bytes(data[:at] + garbled(rng, data[at:]))
        return
    with ZipFile(source) as old, ZipFile(target, "w", ZIP_DEFLATED, compresslevel=1) as new:
        victim = rng.choice(old.namelist())
        for name in old.namelist():
            if name != victim or rng.random() < 0.95:
                new.writestr(name, mutated(rng, name, old.read(name)) if name == victim else old.read(name))


def outcome(path, keys, run_id, **options):
    with suppress(InvalidInput, NotFound), Bundle(path) as bundle:
        run = bundle.run(run_id)
        for read in (explain, replay):
            with suppress(InvalidInput):
                read(*run)
    with suppress(InvalidInput), Report(path) as report, open(path.with_suffix(".out"), "w") as file:
        verdict = verify(path, keys, on_run=report.add, **options)
        report.write_html(file, verdict)
        report.write_runs(file, verdict)
        return verdict


def contents(path):
    with Bundle(path) as bundle:
        return list(bundle.records())


@pytest.mark.parametrize("cases", CASES)
async def test_no_mutation_crashes_the_verifier_or_gets_past_it(desk, tmp_path_factory, cases):
    first, second = await desk.pay("50"), await desk.pay()
    since = (await desk.auditor.get_run(second.run_id)).created_at

    scopes = [{}, {"run_id": second.run_id}, {"since": datetime.fromisoformat(since)}]
    paths = [await desk.export(**scope) for scope in scopes]
    keys, mutant = (
        (desk.system.witness / "witness.pub").read_text(),
        tmp_path_factory.mktemp("fuzz") / "it.zip",
    )
    for source in paths:
        original, sound = contents(source), verify(source, keys)
        assert sound.ok
        for seed in range(cases):
            write_mutant(random.Random(seed), source, mutant)
            verdict = outcome(mutant, keys, second.run_id)
            if verdict and verdict.ok:  # only what is unsigned and proves nothing may differ
                kept = contents(mutant)
                assert [it.line for it in kept] == [it.line for it in original], seed
                changed = sum(it != was for it, was in zip(kept, original, strict=True))
                assert changed <= verdict.hidden.total(), seed
                assert verdict.checkpoint == sound.checkpoint, seed

    note = member(paths[0], "checkpoint")
    for rng in map(random.Random, range(cases)):
        other_keys, other_note = (garbled(rng, it).decode(errors="replace") for it in (keys.encode(), note))
        with suppress(InvalidInput):
            assert not verify(paths[1], other_keys).ok or read_keys(other_keys) == read_keys(keys)
        with suppress(InvalidInput):
            assert not verify(paths[0], keys, since=other_note).ok or text_of(other_note) == text_of(
                note.decode()
            )

    failed = 0
    for rng in map(random.Random, range(cases)):  # a host that wrote nonsense, and had it sealed

        def nonsense(records, rng=rng):
            it = rng.choice(records)
            name = rng.choice([*5 * ["data"], "ts", "principal", "responsible", "event_type", "run_id"])
            it[name] = retyped(rng, it[name])
            return records

        verdict = outcome(forged(paths[0], desk.system.witness, nonsense), keys, first.run_id)
        failed += not (verdict and verdict.ok)
    assert failed
