"""Nothing altered passes, in a fresh bundle of any scope. tests/fuzz looks for crashes and hangs."""

import random
from contextlib import suppress
from datetime import datetime

import pytest

from foureyes import verify
from foureyes.errors import InvalidInput
from foureyes.evidence.bundle import Bundle
from foureyes.evidence.notes import read_keys, text_of
from tests.fuzz.evidence import examine
from tests.fuzz.mutations import archive, garbled, retyped
from tests.support.bundles import forged, member

CASES = [15, pytest.param(500, marks=[pytest.mark.slow, pytest.mark.timeout(600)])]


def outcome(path, keys, run_id):
    with suppress(InvalidInput):
        return examine(path, keys, [run_id])


def contents(path):
    with Bundle(path) as bundle:
        return list(bundle.records())


@pytest.mark.long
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
            mutant.write_bytes(archive(random.Random(seed), source.read_bytes()))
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
