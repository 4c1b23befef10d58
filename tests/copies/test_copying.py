"""The audit agent's side: rounds, outages, restarts, and what operators see."""

import asyncio
import itertools
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from foureyes import InvalidInput, limits
from foureyes.errors import Conflict
from foureyes.evidence.breaks import Break
from foureyes.evidence.copies import list_copies
from foureyes.evidence.notes import Checkpoint, as_base64
from foureyes.places import open_place
from foureyes_agents.auditing import signing
from foureyes_agents.auditing.copier import Copier
from foureyes_agents.auditing.destinations import CopySettings, Stamper
from foureyes_agents.auditing.outbox import OUTBOX, Outbox
from foureyes_cli.doctor.tenant import Tenant
from foureyes_host.api.measures import Measures
from tests.support.system import until

ROOT = bytes(32)


@pytest.fixture
def volume(tmp_path):
    signing.rotate(tmp_path / "volume")
    return tmp_path / "volume"


@pytest.fixture
def one_round(volume, place, authority):
    """Each is that of an agent which has just started."""

    def run(*checkpoints):
        with closing(Outbox(volume, str(place))) as outbox:
            return Copier(outbox, open_place(place), Stamper(authority.url, authority.root)).round(
                checkpoints
            )

    return run


def held(place, tenant="acme"):
    return [(it.size, it.is_stamped) for it in list_copies(open_place(place), tenant)]


def test_each_outage_spares_the_other_half_and_is_made_up_for_after_a_restart(one_round, place, authority):
    authority.answer = lambda _: None
    report = one_round(Checkpoint("acme", 1, ROOT))["acme"]
    assert report == (1, 0, "", "The time-stamping authority answered 503.") and held(place) == [(1, False)]
    authority.answer = authority.reply
    assert one_round(Checkpoint("acme", 1, ROOT))["acme"] == (1, 1, "", "")

    away = place.rename(place.with_name(f"{place.name}-away"))
    for size in (2, 3):
        assert one_round(Checkpoint("acme", size, ROOT))["acme"] == (1, 1, f"{place} is not a folder.", "")
    away.rename(place)
    authority.answer = lambda _: None  # so the stamps that arrive are those made during the outage
    assert one_round(Checkpoint("acme", 3, ROOT))["acme"] == (3, 3, "", "")
    assert held(place) == [(1, True), (2, True), (3, True)]

    stem = place / list_copies(open_place(place), "acme")[-1].stem
    said = authority.openssl(
        "-verify", "-data", f"{stem}.checkpoint", "-in", f"{stem}.tsr", "-CAfile", "root.pem"
    )
    assert b"Verification: OK" in said


def test_a_wrong_answer_is_never_kept(one_round, place, authority):
    checkpoint = Checkpoint("acme", 1, ROOT)
    one_round_with = {
        "not an RFC 3161 response": lambda _: b"<html>",
        "too long": lambda _: bytes(40_000),
        "is a refusal": lambda _: authority.reply(authority.openssl("-query", "-data", "serial", "-sha512")),
        "Nonce mismatch": lambda _: authority.stamp(next(place.glob("*/*/*.checkpoint")).read_bytes()),
    }
    for cause, authority.answer in one_round_with.items():
        assert cause in one_round(checkpoint)["acme"].stamp_fault
    assert held(place) == [(1, False)]


def test_an_outage_costs_a_few_requests_a_round_however_many_tenants_wait(one_round, place, authority):
    asked = []
    authority.answer = asked.append
    place.rmdir()
    reports = one_round(*(Checkpoint(f"t{number}", 1, ROOT) for number in range(1_000)))
    assert len(asked) == 8 and len(reports) == 1_000
    assert all(it.copy_fault and it.stamp_fault for it in reports.values())


def test_a_long_outage_keeps_a_bounded_spread_and_the_last_checkpoint_before_a_break(volume):
    at = "2026-01-31T09:00:00.000000Z"
    gap = Break(at, 50, as_base64(ROOT), at, 3, at, 0, "acme/operator", "Restored.")
    with closing(Outbox(volume, "away")) as outbox:
        for size in range(1, 121):
            outbox.take([Checkpoint("acme", size, ROOT, (gap,) if size > 50 else ())], size)
        sizes = sorted(outbox.item(it).size for it in outbox.unsent())
    assert len(sizes) == limits.WAITING_COPIES and {1, 50, 120} <= set(sizes)
    assert max(after - before for before, after in itertools.pairwise(sizes)) <= 12


def test_a_file_is_never_replaced(place):
    folder = open_place(place)
    assert [folder.create("a/b", data) for data in (b"first", b"second")] == [True, False]
    assert folder.read("a/b", 5) == b"first" and [it.name for it in folder.files("a")] == ["a/b"]
    with pytest.raises(InvalidInput, match="over 4 bytes"):
        folder.read("a/b", 4)


def test_an_outbox_of_a_later_release_and_half_of_the_settings_are_refused(volume):
    with closing(sqlite3.connect(volume / OUTBOX)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(Conflict, match="format 2"):
        Outbox(volume, "")
    with pytest.raises(InvalidInput, match="Set all three"):
        CopySettings.load(stamp_url="http://127.0.0.1:1")


@pytest.mark.slow
async def test_runs_and_seals_go_on_through_an_outage_that_operators_see(
    unaudited, place, authority, monkeypatch
):
    desk, system, release = unaudited, unaudited.system, threading.Event()
    settings = {"COPIES": place, "COPY_SECONDS": 1, "STAMP_URL": authority.url, "STAMP_CERT": authority.root}
    for name, value in settings.items():
        monkeypatch.setenv(f"FOUREYES_{name}", str(value))

    async def seen():
        metrics = {it.name: it.samples for it in await Measures(system.host.core).read()}
        faults = (metrics[f"foureyes_{name}_fault"] for name in ("copy", "stamp"))
        findings = await Tenant(desk.auditor, "acme", await desk.auditor.whoami(), 30).check({}, None)
        return (
            [it.value for samples in faults for it in samples if it.labels["tenant"] == "acme"],
            [it.status for it in findings if it.check == "copies"],
        )

    async def log_is(test):
        async def is_so():
            return test(await desk.auditor.get_log())

        await until(is_so)

    async def status():
        words = [sys.executable, "-m", "foureyes_cli", "audit", "status", "--address", system.host.address]
        environment = os.environ | {"FOUREYES_TOKEN": await system.token("acme/auditor")}
        return await asyncio.to_thread(subprocess.run, words, env=environment, capture_output=True, text=True)

    place.rmdir()
    authority.answer = lambda _: release.wait(60) and None
    async with system.worker(None, "audit"):
        assert (await desk.pay()).state == "finished"
        assert desk.verify(await desk.export()).ok
        release.set()
        await log_is(lambda it: it.copy_fault and it.stamp_fault)
        assert await seen() == ([1, 1], ["broken", "broken"])
        done = await status()
        assert done.returncode == 1 and "is not a folder" in " ".join(done.stderr.split())
        assert "0 are under a copied checkpoint" in done.stdout

    place.mkdir()
    authority.answer = authority.reply
    async with system.worker(None, "audit"):
        await log_is(lambda it: it.size == it.copied == it.stamped and not (it.copy_fault or it.stamp_fault))
        assert await seen() == ([0, 0], ["ok"])
        verdict = desk.verify(await desk.export(), copies=place, stamp_cert=authority.root.read_text())
        assert verdict.ok and verdict.is_fully_checked and verdict.copies.dates.stamped

    for name in settings:
        monkeypatch.delenv(f"FOUREYES_{name}")
    async with system.worker(None, "audit"):
        await log_is(lambda it: it.copied is None)
