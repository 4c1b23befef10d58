"""The verifier's findings for people: one HTML file that needs no other, and the list of runs as CSV."""

import hashlib
import html
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Self, TextIO

import orjson

from foureyes.codec import payloads
from foureyes.evidence.findings import FOR_A_FULL_CHECK, Check, Finding, RunRow, Verdict
from foureyes.evidence.notes import as_base64
from foureyes.records import EventType, Record, has_field
from foureyes.text import spreadsheets
from foureyes.text.escaping import escape_strictly
from foureyes.text.wording import counted

_ROWS = 1_000
_COLUMNS = [it.name for it in fields(RunRow)]
_CHECKS: dict[Check, str] = {
    "integrity": "The audit agent signed these very records, and each payload matches its record.",
    "completeness": "No record or run is missing from what the bundle claims to cover.",
    "controls": "Each effect followed unexpired, unused approvals of its plan, from enough eligible people "
    "who had no hand in it, and none started during a halt. Each action ran on the arguments that its "
    "step had asked for, and that step was told the truth. No one changed the controls alone.",
}
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>foureyes verification report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 78rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100% } tr { break-inside: avoid } th { background: #f2f2f2 }
th, td { border: 1px solid #ccc; padding: .3rem .5rem; text-align: left; vertical-align: top }
td { overflow-wrap: anywhere; min-width: 6em }
.good { color: #146c2e } .partial { color: #8a5a00 } .bad { color: #b3261e }
</style>
"""


class Report:
    """Pass `add` to `verify` as `on_run`. The runs wait in a temporary file until the verdict is known."""

    def __init__(self, bundle: Path) -> None:
        self._bundle = bundle
        self._results: Counter[str] = Counter()

    def __enter__(self) -> Self:
        self._spool = tempfile.TemporaryFile()
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def add(self, row: RunRow) -> None:
        self._results[row.controls] += 1
        self._spool.write(orjson.dumps(row) + b"\n")

    def _runs(self, verdict: Verdict | str) -> Iterator[dict[str, str]]:
        """Records that are not sound show nothing about the controls, whatever was found before the fault."""
        self._spool.seek(0)
        is_sound = isinstance(verdict, Verdict) and verdict.is_sound
        for row in map(orjson.loads, self._spool):
            row |= {name: ", ".join(map(str, row[name])) for name in ("approvers", "effects")}
            yield row if is_sound else row | {"controls": "not checked"}

    def write_runs(self, file: TextIO, verdict: Verdict | str) -> None:
        """In place of a verdict, it takes why the bundle could not be read."""
        spreadsheets.write(file, _COLUMNS, ([row[name] for name in _COLUMNS] for row in self._runs(verdict)))

    def write_html(self, file: TextIO, verdict: Verdict | str) -> None:
        file.write(_HEAD)
        if isinstance(verdict, str):
            file.write('<h1 class="bad">The bundle could not be checked</h1>' + _text(verdict))
            file.writelines(_facts(self._file_facts()))
        else:
            file.writelines(self._sections(verdict))
        file.write("</html>\n")

    def _file_facts(self) -> dict[str, object]:
        with self._bundle.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        now = datetime.now(UTC).isoformat(timespec="seconds")
        return {"File": self._bundle.name, "Its SHA-256": digest, "Checked at": now}

    def _sections(self, verdict: Verdict) -> Iterator[str]:
        hidden = [
            f"{counted(count, 'payload')} {'is' if count == 1 else 'are'} {how}."
            for how, count in verdict.hidden.items()
            if count
        ]
        is_clean = verdict.is_fully_checked and not verdict.breaks
        if not verdict.ok:
            yield '<h1 class="bad">The bundle does not verify</h1>' + _text(verdict.failures[0])
        elif verdict.breaks:
            yield '<h1 class="bad">The bundle verifies, but its log has a break</h1>'
        elif not verdict.is_fully_checked:
            yield '<h1 class="partial">The bundle verifies, as far as it can be checked</h1>'
        else:
            yield '<h1 class="good">The bundle verifies</h1>'
        yield from (f'<p class="bad"><b>{_escaped(it)}</b></p>\n' for it in verdict.warnings)
        yield "<h2>What was covered</h2>"
        yield from _facts(self._file_facts() | _coverage(verdict))
        yield "<h2>Checks</h2>"
        results = ([check, meaning, _result(verdict, check)] for check, meaning in _CHECKS.items())
        yield from _table(["Check", "What it shows", "Result"], results, len(_CHECKS))
        yield _text(f"Voters: {verdict.voters}.")
        yield "<h2>Failures</h2>"
        yield from _findings(verdict.failures)
        if verdict.is_sound:
            yield "<h2>Not checkable, and so not passed</h2>"
            yield from (_text(f"{it} They were not checked against their records.") for it in hidden)
            if verdict.hidden["masked"]:
                yield _text(FOR_A_FULL_CHECK)
            yield from map(_text, verdict.copies.gaps if verdict.copies else ())
            if verdict.breaks:
                yield _text("Whatever a break cut off.")
            if verdict.covered_until:
                yield _text(f"Whatever happened in the period after {verdict.covered_until}.")
            yield from _findings(verdict.unchecked) if verdict.unchecked or is_clean else ()
            yield "<h2>Changes to the controls</h2>"
            yield _text("Newest first, back to the tenant's start. Sign-ins are left out.")
            yield from _changes(verdict.changes)
            yield "<h2>Runs</h2>"
            yield _text(" ".join(f"Controls {how}: {count:,}." for how, count in self._results.items()))
            columns = [it for it in _COLUMNS if it != "version"]
            rows = ([row[name] for name in columns] for row in self._runs(verdict))
            headings = [it.replace("_", " ").capitalize() for it in columns]
            yield from _table(headings, rows, self._results.total(), "`verify --runs` lists them all.")
        yield "<h2>What this cannot show</h2>" + _text(
            "That the host told the truth when it first wrote a record"
            + ", beyond what people signed" * bool(verdict.signed_since)
            + ", that a key was used by its own holder, or that nothing was changed outside foureyes. "
            "It holds only if the key above came from the audit agent"
            + ", and the trust file from the administrators whom it names" * verdict.has_trust
            + ". This report is not signed: to rely on it, run the check yourself."
        )


def _coverage(verdict: Verdict) -> dict[str, object]:
    checkpoint, facts = (
        verdict.checkpoint,
        dict[str, object]({"Covers" if verdict.is_sound else "Claims to cover": verdict.covers}),
    )
    if checkpoint is None:
        return facts | {"Checkpoint": "none that a key in the key file has signed"}
    return facts | {
        "Tenant": checkpoint.tenant,
        "Checkpoint": f"{checkpoint.size:,} records, with the root {as_base64(checkpoint.root)}",
        "Signed by": ", ".join(verdict.signed_by),
        "Earlier checkpoint": "the log was not shown to extend one"
        if verdict.extends is None
        else f"the log extends that of {verdict.extends:,} records",
        "Copies": verdict.on_copies,
        "Time stamps": verdict.times,
        "Read": f"{counted(verdict.records, 'record')}, of {counted(verdict.runs, 'run')}",
    }


def _result(verdict: Verdict, check: Check) -> str:
    if any(it.check == check for it in verdict.failures):
        return f"Failed: {verdict.approvals}" if check == "controls" and verdict.is_sound else "Failed"
    if not verdict.is_sound:
        return "Not established: the check ended at the first fault"
    if check == "controls":
        result = "Not checkable in part" if verdict.unchecked else "Passed"
        return f"{result}: {verdict.approvals}"
    if check == "completeness" and verdict.covered_until:
        return f"Passed only up to {verdict.covered_until}. The rest of the period is not covered"
    if check == "completeness" and verdict.breaks:
        return "Passed for the log as it now is. Not for what a break cut off"
    is_partial = check == "integrity" and verdict.hidden.total()
    return "Passed for the records. Not checkable for some payloads" if is_partial else "Passed"


def _findings(findings: Sequence[Finding]) -> Iterator[str]:
    rows = (
        [
            f"{it.check}: {it.rule}",
            f"line {it.line:,} of {it.file}" if it.line else "",
            f"{it.seq} of {it.chain}" if it.chain else "",
            it.text,
        ]
        for it in findings
    )
    return _table(["Rule", "Where", "Record", "What was found"], rows, len(findings))


def _changes(changes: Sequence[bytes]) -> Iterator[str]:
    def row(record: Record) -> list[object]:
        """A sealed record may still hold nonsense where no rule reads it."""
        data = dict(record.data) if isinstance(record.data, dict) else {"data": record.data}
        seconds = data.pop("seconded_by", [])
        seconds = ", ".join(map(str, seconds)) if isinstance(seconds, list) else seconds
        facts = (
            f"{name}: {value if isinstance(value, str) else payloads.as_text(value)}"
            for name, value in data.items()
            if value not in (None, [], {})
        )
        return [record.ts, record.event_type, record.fields.get("principal"), seconds, "; ".join(facts)]

    lines = [it for it in reversed(changes) if not has_field(it, "event_type", EventType.PERSON_SIGNED_IN)]
    headings = ["When", "Change", "By", "Seconded by", "Details"]
    return _table(headings, (row(Record(it)) for it in lines), len(lines), "The bundle holds them all.")


def _table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], count: int, rest: str = ""
) -> Iterator[str]:
    if not count:
        yield _text("None.")
        return
    if count > _ROWS:
        yield _text(f"This table has only the first {_ROWS:,} of {count:,}. {rest}")
    yield f"<table><thead><tr>{''.join(f'<th>{it}</th>' for it in headings)}</tr></thead>\n"
    for row in islice(rows, _ROWS):
        yield f"<tr>{''.join(f'<td>{_escaped(it)}</td>' for it in row)}</tr>\n"
    yield "</table>\n"


def _facts(facts: dict[str, object]) -> Iterator[str]:
    yield "<table>"
    yield from (f"<tr><th>{name}</th><td>{_escaped(value)}</td></tr>\n" for name, value in facts.items())
    yield "</table>\n"


def _text(value: object) -> str:
    return f"<p>{_escaped(value)}</p>\n"


def _escaped(value: object) -> str:
    return html.escape(escape_strictly(str(value)))
