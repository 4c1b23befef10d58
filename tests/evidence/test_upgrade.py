"""Runs that the first edition's release left in its database go on under the present rules."""

import csv
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import pytest

from foureyes import verify
from foureyes_host.store.database import connect
from foureyes_local.host_role import as_host
from tests.support.payments import gate_of, settled
from tests.support.system import System, until
from tests.support.two_effects import TwoEffects, ask_for

SAMPLE = Path(__file__).parents[1] / "surface" / "samples" / "database-1.zip"
[FIRST_SCHEMA] = (Path(__file__).parents[2] / "host").rglob("0001_initial.sql")


@pytest.fixture
async def upgraded(empty_database):
    """The sample holds each table's rows as CSV, in the first schema. Its app is `TwoEffects`."""
    async with connect(empty_database) as connection:
        await connection.execute(FIRST_SCHEMA.read_text())
        await connection.execute(
            "CREATE TABLE foureyes_migrations"
            " (name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now());"
            "INSERT INTO foureyes_migrations (name) VALUES ('0001_initial')"
        )
        with ZipFile(SAMPLE) as tables:
            for name in tables.namelist():
                rows = BytesIO(tables.read(name))
                [columns] = csv.reader([rows.readline().decode()])
                await connection.copy_to_table(Path(name).stem, source=rows, columns=columns, format="csv")
    async with System(empty_database, await as_host(empty_database), lease_seconds=600) as system:
        yield system


@pytest.mark.long
async def test_runs_that_were_open_or_stranded_at_the_upgrade_follow_the_new_rules(upgraded, tmp_path):
    system, refunds = upgraded, TwoEffects()
    for role in [*refunds.app.roles, "audit"]:
        await system.add_worker(refunds.app, role)
    operator, auditor = await system.client("acme/operator"), await system.client("acme/auditor")
    runs = sorted(await operator.list_runs(workflow="refund"), key=lambda it: it.run_id)
    _, waiting, stranded, sent_back, overridden, untouched = runs

    await ask_for(system, waiting, "90")
    for letter in await operator.list_dead_letters():
        await operator.redrive(letter.id)
    gates = [await gate_of(system, await settled(system, it)) for it in (waiting, sent_back, overridden)]
    assert [(it.gate_id.split(".", 1)[1], it.seats) for it in gates] == [
        ("before_refund.2", {"risk": 1}),
        ("before_refund.2", {"risk": 1}),
        ("before_notify.1", {"risk": 1}),
    ]
    assert (await settled(system, untouched)).stop_reason == "completed"

    refunds.called.clear()
    rollback = await operator.roll_back(stranded.run_id, reason="The customer was never told.")
    assert [it["skill"] for it in (await gate_of(system, rollback)).subject["undo"]] == ["refund"]
    assert (refunds.called, await operator.list_dead_letters()) == ([], [])

    await until(lambda: system.events(untouched.run_id, "run.summarized"))
    await auditor.export(tmp_path / "all.zip")
    assert verify(tmp_path / "all.zip", (system.witness / "witness.pub").read_text()).failures == []
    assert [(await auditor.replay(it.run_id)).identical for it in runs] == [True] * 6
