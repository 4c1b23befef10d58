"""foureyes oversight."""

import asyncio
import csv

import pytest

from tests.cli.shell import answer, assert_one_sentence, run, said
from tests.support.payments import Payments, gate_of, submit, vote


@pytest.mark.slow
async def test_the_report_is_printed_given_as_json_and_written_as_csv(system, monkeypatch, tmp_path):
    await system.deploy(Payments().app, without=["audit"])
    await vote(system, "acme/checker1", await gate_of(system, await submit(system, "500")), "reject")
    monkeypatch.setenv("FOUREYES_ADDRESS", system.host.address)
    monkeypatch.setenv("FOUREYES_TOKEN", await system.token("acme/auditor"))

    text = await asyncio.to_thread(said, "oversight --people")
    assert "After an agent's approval: 1 opened, 1 rejected" in text
    assert text.split()[-7:] == ["pay", "acme/checker1", "0", "0", "1", "0", "-"]

    monkeypatch.setenv("FOUREYES_TOKEN", await system.token("acme/operator"))
    line = f"oversight --zone Asia/Kolkata --from 2020-01-01 --csv {tmp_path}/all.csv"
    report = await asyncio.to_thread(answer, line)
    [figures] = report["workflows"]
    assert (report["since"], report["people"]) == ("2019-12-31T18:30:00.000000Z", [])
    assert (figures["outcomes"], figures["agent_approved"]["overturned"]) == ({"rejected": 1}, 1)
    [row] = csv.DictReader((tmp_path / "all.csv").read_text("utf-8-sig").splitlines())
    assert (row["workflow"], row["outcomes.rejected"], row["gates.decided"]) == ("pay", "1", "1")

    assert "Nothing happened" in await asyncio.to_thread(said, "oversight --by week --to 2020-01-01")
    assert "Nothing happened" in await asyncio.to_thread(said, "oversight --workflow pay --to 2020-01-01")
    assert_one_sentence(await asyncio.to_thread(run, "oversight --workflow pai"), 1, "no workflow 'pai'")
    assert_one_sentence(
        await asyncio.to_thread(run, f"oversight --people --csv {tmp_path}/p.csv"), 1, "auditor"
    )
    assert not (tmp_path / "p.csv").exists()
    assert_one_sentence(await asyncio.to_thread(run, "oversight --from today"), 2, "--from takes a date")
