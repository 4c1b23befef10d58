"""Format 1 of a place and of the outbox. The certificates of the sample's stamp ended in 2026."""

import sqlite3
from contextlib import closing
from pathlib import Path

from foureyes import verify
from foureyes.places import open_place
from foureyes_agents.auditing.copier import Copier
from foureyes_agents.auditing.outbox import OUTBOX, Outbox

TESTS = Path(__file__).parent.parent
SAMPLE, HISTORIES = TESTS / "surface/samples/copies-1", TESTS / "evidence/histories"


def test_a_stored_copy_verifies_since_a_certificate_counts_at_the_time_of_its_stamp():
    root, keys = (SAMPLE / "root.pem").read_text(), (HISTORIES / "format-1.pub").read_text()
    verdict = verify(HISTORIES / "format-1.zip", keys, copies=SAMPLE, stamp_cert=root)
    assert verdict.ok and (verdict.copies.extended, verdict.copies.dates.stamped) == (1, verdict.records)


def test_a_stored_outbox_sends_those_very_files(tmp_path, place):
    def files(folder):
        return {it.relative_to(folder): it.read_bytes() for it in folder.glob("*/*/*")}

    with closing(sqlite3.connect(tmp_path / OUTBOX)) as db:
        db.executescript((SAMPLE / "outbox.sql").read_text())
    with closing(Outbox(tmp_path, str(place))) as outbox:
        Copier(outbox, open_place(place), None).round([])
    assert files(place) == files(SAMPLE) != {}
