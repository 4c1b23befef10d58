import csv
import io
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from foureyes.evidence.bundle import Manifest
from foureyes.evidence.findings import Finding, RunRow, Verdict
from foureyes.evidence.report import Report
from tests.support.bundles import altered, forged

ROW = RunRow("r", "pay", "v", "acme/maker", "acme/admin", "2026-01-01")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data + "|"


def written(report, verdict):
    page, runs = io.StringIO(), io.StringIO()
    report.write_html(page, verdict)
    report.write_runs(runs, verdict)
    return Page(page.getvalue()), list(csv.DictReader(io.StringIO(runs.getvalue().removeprefix("\ufeff"))))


def reported(desk, path):
    with Report(path) as report:
        return written(report, desk.verify(path, on_run=report.add))


@pytest.mark.long
async def test_a_report_says_what_passed_and_never_calls_anything_else_passed(desk):
    await desk.pay()
    await desk.pay()
    path = await desk.export()
    page, runs = reported(desk, path)
    assert [(it["approvers"], it["effects"], it["controls"]) for it in runs] == 2 * [
        ("acme/checker1, acme/checker2", "pay", "passed")
    ]
    key = (desk.system.witness / "witness.pub").read_text().strip()
    for part in (
        "The bundle verifies|",
        key,
        "Passed: of 2 starts of an effect, 2 checked in full",
        "workflow.published",
        runs[0]["approvers"],
    ):
        assert part in page.text

    page, runs = reported(desk, await desk.export(payloads=False))
    assert (
        "as far as it can be checked" in page.text
        and "Not checkable in part: of 2 starts of an effect, 0 checked in full" in page.text
    )
    assert {it["controls"] for it in runs} == {"not checkable"}

    def one_vote_each(records):
        return [it for it in records if it["principal"] != "acme/checker2"]

    page, runs = reported(desk, forged(path, desk.system.witness, one_vote_each))
    assert "does not verify" in page.text and "controls: quorum" in page.text
    assert {it["controls"] for it in runs} == {"failed"}

    page, runs = reported(desk, altered(path, payloads=lambda it: [*it[:-1], b'{"salt":"","body":"1"}\n']))
    assert "integrity: payload" in page.text and "passed" not in page.text.lower()
    assert {it["controls"] for it in runs} == {"not checked"}


def test_text_stays_text_and_only_the_page_is_capped(tmp_path):
    (path := tmp_path / "<b>.zip").touch()
    hostile = ["<script>alert(1)</script>", "=1+1", " @SUM(A1)", "\t-1", 'a",b\n\u202e', "66385e12"]
    verdict = Verdict(Manifest(scope="run", run_id="<img>"), failures=[Finding("controls", "x", "<iframe>")])
    with Report(path) as report:
        for text in [*hostile, *1_500 * ["plain"]]:
            report.add(replace(ROW, requester=text))
        page, runs = written(report, verdict)
    assert not {"script", "img", "iframe", "b"} & set(page.tags)
    assert hostile[0] in page.text and "\u202e" not in page.text
    assert "only the first 1,000 of 1,506" in page.text and page.text.count("|plain|") == 994
    assert len(runs) == 1_506
    cells = [it["requester"] for it in runs[1:6]]
    assert cells == ["'=1+1", "' @SUM(A1)", "\\t-1", 'a",b\\n\\u202e', "'66385e12"]
