"""The names that providers give are text wherever they go."""

import csv
from html import unescape

import pytest

from foureyes import Refused
from foureyes.evidence.report import Report
from tests.support.console import Visitor, serving, words
from tests.support.payments import gate_of, settled, vote
from tests.support.system import until

MAKER = "a&amp{{x}}`$_%'*?=!^@example.com"
CHECKERS = ["sean.o'neil@example.com", "name_example.com#ext#@tenant.example", "auth0|abc123"]


@pytest.fixture
def host_settings(issuer):
    return {"lease_seconds": 600, **issuer.host_settings}


@pytest.mark.long
async def test_real_names_ask_vote_are_found_and_verify(desk, issuer, tmp_path_factory):
    system, folder, voters = desk.system, tmp_path_factory.mktemp("names"), CHECKERS[:2]
    rule = {"claim": "groups", "value": "risk", "roles": ["maker", "checker", "auditor"], "groups": ["risk"]}
    limits = {"people": {CHECKERS[2]: {"amount": "1", "currency": "USD"}}}
    await system.set_rules({"sign_in": [rule], "limits": limits})
    token = {it: issuer.token(email=it.upper(), sub=it) for it in (MAKER, *CHECKERS)}
    maker = await system.client(token=token[MAKER])
    run = await (await maker.submit("pay", {"amount": "5000", "note": "rent"})).wait()
    gate = await gate_of(system, run)
    inboxes = [len(await (await system.client(token=it)).inbox()) for it in token.values()]
    assert inboxes[:3] == [0, 1, 1]
    with pytest.raises(Refused, match="limit"):
        await vote(system, None, gate, token=token[CHECKERS[2]])
    for name in voters:
        await vote(system, None, gate, token=token[name])
    assert (await settled(system, run)).stop_reason == "approved"

    [summary] = await until(lambda: system.events(run.run_id, "run.summarized"))
    assert all(name.encode() in summary.body for name in (MAKER, *voters))
    async with serving(system.host.address, folder) as url, Visitor(url) as person:
        await person.send_form("/sign-in", "/sign-in", key=token[MAKER])
        for name in (MAKER, *voters):
            assert [it.run_id for it in await desk.auditor.list_runs(principal=name)] == [run.run_id]
            assert name in words(await person.get("/t/acme/audit", params={"principal": name}))
            assert name in await desk.told(run)

    path = await desk.export()
    with Report(path) as report, (folder / "runs.csv").open("w") as runs, (folder / "page").open("w") as html:
        verdict = desk.verify(path, on_run=report.add)
        report.write_runs(runs, verdict)
        report.write_html(html, verdict)
    assert verdict.failures == []
    [row] = csv.DictReader((folder / "runs.csv").read_text("utf-8-sig").splitlines())
    assert MAKER in row.values() and row["approvers"] == ", ".join(voters)
    page = (folder / "page").read_text()
    assert MAKER not in page and MAKER in unescape(page)
