"""A real log against copies and stamps, and forgeries of it that are signed with the agent's key."""

import json
import os
import sys
from datetime import UTC, datetime, timedelta

import pytest

from foureyes import InvalidInput, Unavailable, limits
from foureyes.evidence import merkle
from foureyes.evidence.breaks import Break
from foureyes.evidence.copies import Copy, stem_of, worth_proving
from foureyes.evidence.notes import Checkpoint, as_base64
from foureyes.evidence.report import Report
from foureyes.evidence.stamps import Stamps
from foureyes.places import open_place
from foureyes.records import GENESIS, line_hash
from foureyes_agents.auditing import signing
from tests.support.bundles import altered, claiming, forged, member
from tests.support.stamping import Authority


def root_of(lines):
    tree = merkle.Frontier()
    for line in lines:
        tree.add(merkle.leaf_hash(line))
    return tree.root


class Keeper:
    """Copies and stamps a bundle's log as it was at any size."""

    def __init__(self, desk, place, authority):
        self.desk, self.place, self.authority = desk, place, authority

    def copy(self, path, size=None, *, breaks=(), change=lambda lines: lines):
        lines = change(member(path, "records.jsonl").splitlines()[:size])
        checkpoint = Checkpoint("acme", len(lines), root_of(lines), breaks)
        note = signing.sign(self.desk.system.witness, checkpoint).encode()
        stem = stem_of("acme", len(lines), note)
        open_place(self.place).create(f"{stem}.checkpoint", note)
        open_place(self.place).create(f"{stem}.tsr", self.authority.stamp(note))
        return self.place / stem

    def verify(self, path):
        return self.desk.verify(path, copies=self.place, stamp_cert=self.authority.root.read_text())

    def failures(self, path):
        return [it.rule for it in self.verify(path).failures]

    def forged(self, path, change):
        return forged(path, self.desk.system.witness, change)

    def clear(self):
        for it in self.place.glob("*/*/*"):
            it.unlink()


@pytest.fixture
def keeper(desk, place, authority):
    return Keeper(desk, place, authority)


def last_dated(**by):
    at = (datetime.now(UTC) + timedelta(**by)).isoformat()
    return lambda records: [*records[:-1], records[-1] | {"ts": at}]


@pytest.mark.long
async def test_a_rewrite_a_cut_and_a_hidden_break_verify_alone_and_are_named_against_the_copies(desk, keeper):
    await desk.pay()
    path = await desk.export()
    keeper.copy(path, 3)
    keeper.copy(path)
    verdict = keeper.verify(path)
    assert verdict.ok and verdict.is_fully_checked
    assert (verdict.copies.extended, verdict.copies.dates.stamped) == (2, verdict.records)
    assert "not shown to extend" in desk.verify(path).on_copies and "host's word" in desk.verify(path).times

    rewritten = keeper.forged(path, last_dated(seconds=1))
    assert desk.verify(rewritten).ok and keeper.failures(rewritten) == ["split"]

    short = keeper.forged(path, lambda records: records[:-1]).replace(path.with_name("short.zip"))
    assert keeper.verify(short).ok and keeper.verify(short).copies.later == 1
    afterwards = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
    assert keeper.failures(claiming(short, exported_at=afterwards)) == ["cut_off"]
    undated = keeper.verify(claiming(short, exported_at=None))
    assert not undated.is_fully_checked and any("may be cut off" in it for it in undated.copies.gaps)

    at = "2026-01-31T09:00:00.000000Z"
    keeper.copy(
        path, 5, breaks=(Break(at, 9, as_base64(merkle.EMPTY), at, 3, at, 0, "acme/operator", "Lost."),)
    )
    assert "A later copy has a break" in keeper.verify(path).copies.gaps[0]
    assert keeper.failures(claiming(path, exported_at=afterwards))[0] == "split"


async def test_copies_that_a_signed_break_cut_off_are_counted_and_those_that_it_kept_must_hold(desk, keeper):
    path, at = await desk.export(), "2026-01-31T09:00:00.000000Z"
    lines = member(path, "records.jsonl").splitlines()
    gap = Break(at, 5, as_base64(merkle.EMPTY), at, 3, at, 0, "acme/operator", "Restored.")
    note = signing.sign(desk.system.witness, Checkpoint("acme", len(lines), root_of(lines), (gap,)))
    restored = altered(path, checkpoint=lambda _: [note.encode()])
    keeper.copy(path, 3)
    keeper.copy(path, 5, change=lambda lines: [*lines[:-1], b"lost"])
    verdict = keeper.verify(restored)
    assert verdict.ok and (verdict.copies.extended, verdict.copies.cut_by_breaks) == (1, 1)
    keeper.copy(path, 3, change=lambda lines: [*lines[:-1], b"other"])
    assert keeper.failures(restored) == ["split"]


async def test_a_date_that_the_stamps_contradict_or_do_not_support_is_named(desk, keeper, tmp_path):
    path = await desk.export()
    old = keeper.forged(path, last_dated(hours=-1))
    keeper.copy(old)
    verdict = keeper.verify(old)
    assert verdict.ok and (verdict.copies.dates.late, verdict.copies.dates.backdated) == (1, 0)
    keeper.copy(old, -1)
    verdict = keeper.verify(old)
    assert (verdict.copies.dates.late, verdict.copies.dates.backdated) == (0, 1)
    assert not verdict.is_fully_checked and f"line {verdict.records} of" in verdict.copies.gaps[0]
    with Report(old) as report, open(tmp_path / "report.html", "w") as file:
        report.write_html(file, verdict)
    html = (tmp_path / "report.html").read_text()
    assert "backdated or sealed late" in html and "the log extends 2 of 2 checkpoints" in html

    keeper.clear()
    keeper.copy(early := keeper.forged(path, last_dated(hours=1)))
    assert keeper.failures(early) == ["postdated"]


@pytest.mark.long
async def test_a_run_and_a_period_get_proofs_at_export_and_say_when_they_lack_them(desk, keeper, place):
    await desk.pay()
    since = datetime.now(UTC)
    run = await desk.pay()
    await desk.export()  # its summary is written by the time that its ending is sealed
    path = await desk.export()
    keeper.copy(path, 3)
    keeper.copy(path)
    for scope in ({"run_id": run.run_id}, {"since": since}):
        bare = keeper.verify(await desk.export(**scope))
        assert bare.ok and bare.copies.unproved == 1 and not bare.is_fully_checked
        proved = keeper.verify(await desk.export(**scope, copies=place))
        assert proved.ok and (proved.copies.extended, proved.copies.unproved) == (2, 0)
        assert proved.copies.dates.stamped
    keeper.copy(path, 5, change=lambda lines: [*lines[:-1], b"the other side of a split"])
    for scope in ({"run_id": run.run_id}, {"since": since}):
        assert keeper.failures(await desk.export(**scope, copies=place)) == ["split"]


def test_of_many_copies_the_ends_and_the_stamps_around_the_records_get_proofs():
    copies = [Copy(size, "", None, size % 7 == 0) for size in range(1, 100_000)]
    sizes = worth_proving(copies, 90_000, 12_345)
    assert len(sizes) <= limits.COPY_PROOFS and {1, 12_341, 12_348, 89_999} <= set(sizes)
    assert max(sizes) == 89_999


async def test_what_cannot_be_checked_is_refused_or_said(desk, keeper, place, tmp_path, monkeypatch):
    path, root = await desk.export(), keeper.authority.root.read_text()
    assert keeper.failures(path) == ["copy"]
    first, second = keeper.copy(path, 3), keeper.copy(path)
    assert "certificate was not given" in desk.verify(path, copies=place).copies.gaps[0]
    stranger = Authority(tmp_path / "other").root.read_text()
    assert [it.rule for it in desk.verify(path, copies=place, stamp_cert=stranger).failures] == ["stamp"]
    os.replace(f"{first}.tsr", f"{second}.tsr")
    assert keeper.failures(path) == ["stamp"]
    os.remove(f"{second}.tsr")
    assert "has no stamp" in keeper.verify(path).failures[0].text
    os.replace(f"{first}.checkpoint", f"{second}.checkpoint")
    assert "written under that name" in desk.verify(path, copies=place).failures[0].text

    with pytest.raises(Unavailable, match="is not a folder"):
        desk.verify(path, copies=place / "absent")
    for options, cause in (
        ({"stamp_cert": root}, "place of the copies"),
        ({"copies": place, "stamp_cert": "junk"}, "no certificate"),
        ({"copies": "gs://bucket"}, "s3://BUCKET"),
    ):
        with pytest.raises(InvalidInput, match=cause):
            desk.verify(path, **options)
    monkeypatch.setitem(sys.modules, "rfc3161_client", None)
    monkeypatch.setitem(sys.modules, "obstore.store", None)
    with pytest.raises(InvalidInput, match=r"foureyes\[stamps\]"):
        keeper.verify(path)
    with pytest.raises(InvalidInput, match=r"foureyes\[s3\]"):
        desk.verify(path, copies="s3://bucket")


def test_a_stamp_from_after_its_certificate_ended_or_with_any_part_cut_off_is_refused(tmp_path):
    ended = Authority(tmp_path / "ended", lasts=timedelta(days=-1))
    stamps, stamp = Stamps(ended.root.read_text()), ended.stamp(b"data")
    with pytest.raises(InvalidInput, match="expired"):
        stamps.time_of(stamp, b"data")
    for length in range(0, len(stamp), 40):
        with pytest.raises(InvalidInput, match="not an RFC 3161 response"):
            stamps.time_of(stamp[:length], b"data")


@pytest.mark.long
async def test_the_order_spacing_and_escapes_of_a_line_do_not_matter(desk):
    run = await desk.pay()
    path, heads, lines = await desk.export(), {}, []
    for record in map(json.loads, member(path, "records.jsonl").splitlines()):
        text = json.dumps(record | {"prev": heads.get(record["chain"], GENESIS)}, sort_keys=True)
        lines.append(text.replace("controls/", "\\u0063ontrols\\/").encode())
        heads[record["chain"]] = line_hash(lines[-1])
    note = signing.sign(desk.system.witness, Checkpoint("acme", len(lines), root_of(lines)))
    other = altered(
        path, records=lambda _: [it + b"\n" for it in lines], checkpoint=lambda _: [note.encode()]
    )
    verdict = desk.verify(other, on_run=(rows := []).append)
    assert verdict.failures == [] and verdict.is_fully_checked and verdict.approved == 1
    assert run.run_id in [it.run_id for it in rows] and len(verdict.changes) == len(desk.verify(path).changes)
