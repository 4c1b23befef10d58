"""Runs, gates, events, files and records, as their users meet them over HTTP."""

import asyncio
import hashlib
import json
from decimal import Decimal

import pytest

from foureyes import limits, usd, verify
from foureyes_cli.output.json_output import print_json
from tests.support.system import until

REFUND = {"workflow": "refund", "input": {"amount": {"amount": "500.10", "currency": "USD"}}}
WHY = {"reason": "Checked."}


def vote_on(gate, **more):
    return {
        "url": f"/v1/gates/{gate.gate_id}/votes",
        "json": {"choice": "approve", "digest": gate.digest} | WHY | more,
    }


async def pages(caller, path, **query):
    found, cursor = [], {}
    while True:
        page = (await caller.get(path, params=query | cursor)).raise_for_status().json()
        found.append(page["items"])
        if page["next"] is None:
            return found
        cursor = {"cursor": page["next"]}


@pytest.mark.long
async def test_a_key_starts_one_run_which_pays_once_its_exact_plan_is_approved(http, world):
    maker, checker, key = await http("maker"), await http("checker"), {"Idempotency-Key": "k"}
    replies = await asyncio.gather(*(maker.post("/v1/runs", json=REFUND, headers=key) for _ in range(5)))
    [run_id] = {it.json()["run_id"] for it in replies}
    other = await maker.post("/v1/runs", json=REFUND | {"input": {}}, headers=key)
    assert (other.status_code, other.json()["code"]) == (409, "conflict")
    assert (await maker.get(f"/v1/runs/{run_id}?wait=30")).json()["state"] == "waiting"

    [gate] = await world.maker.list_gates(run_id)
    assert (await checker.post(**vote_on(gate, digest="0" * 64))).status_code == 409
    assert (await checker.post(**vote_on(gate))).json()["amendment"] is None
    assert (await maker.get(f"/v1/runs/{run_id}?wait=30")).json()["state"] == "finished"
    assert (await checker.post(**vote_on(gate))).json()["unchanged"]
    assert world.skills.done == ["pay ann 500"]


@pytest.mark.long
async def test_a_run_and_a_gate_are_what_the_command_prints(http, world, capsys):
    gate, maker = await world.gate(), await http("maker")
    capsys.readouterr()
    print_json([await world.maker.get_run(gate.run_id), gate])
    run, gates = [(await maker.get(it)).json() for it in (f"/v1/runs/{gate.run_id}", "/v1/gates")]
    assert [run, *gates["items"]] == json.loads(capsys.readouterr().out)


@pytest.mark.long
async def test_an_amendment_lowers_the_plan_and_no_empty_one_passes_for_an_approval(http, world):
    gate, checker = await world.gate(), await http("checker")
    for amend in (None, False, 0, "", []):
        refused = await checker.post(**vote_on(gate, amend=amend))
        assert (refused.status_code, refused.json()["code"]) == (400, "invalid_input"), amend
    assert (await checker.post(**vote_on(gate, ammend={}))).status_code == 400
    assert (await world.maker.list_gates(gate.run_id))[0].approvers == ()

    lowered = await checker.post(**vote_on(gate, amend={"amount": {"amount": "400", "currency": "USD"}}))
    assert lowered.json()["amendment"].items() >= {"outcome": "lowered", "is_approved": True}.items()
    await world.maker.result(gate.run_id)
    assert world.skills.done == ["pay ann 400"]


@pytest.mark.long
async def test_numbers_and_money_keep_every_digit_both_ways(http, world):
    maker = await http("maker")
    numbers = "[123456789012345678901234567890,0.1000000000000000000000000001,9007199254740993,0.1,1e-320]"
    money = '{"amount":{"amount":"999999999999999.99","currency":"USD"}}'
    runs = []
    for workflow, text in (("echo", numbers), ("waiting", money)):
        started = await maker.post("/v1/runs", content=f'{{"workflow":"{workflow}","input":{text}}}')
        assert started.status_code == 201, started.text
        runs.append(
            (await maker.get(f"/v1/runs/{started.json()['run_id']}?wait=30")).json(parse_float=Decimal)
        )
    assert runs[0]["input"] == runs[0]["output"] == json.loads(numbers, parse_float=Decimal)
    assert runs[1]["input"] == json.loads(money)


@pytest.mark.long
async def test_cursors_go_through_each_list_once(http, world):
    paid = await world.start("refund", amount=usd(50))
    await until(lambda: world.system.events(paid, "run.summarized"))
    for name in ("refund", "asking", "failing") * 3:
        await world.start(name)
    auditor = await http("auditor")
    await world.system.log()
    lists = ["runs?workflow=refund", "gates", "forms", "dead-letters", f"runs/{paid}/records"]
    for path, _, query in (it.partition("?") for it in [*lists, "records?event_type=gate.opened"]):
        filters = dict([query.split("=")] if query else [])
        [whole] = await pages(auditor, f"/v1/{path}", **filters)
        parts = await pages(auditor, f"/v1/{path}", limit=2, **filters)
        assert (len(whole) >= 3, len(parts[0]), [it for part in parts for it in part]) == (True, 2, whole), (
            path
        )


@pytest.mark.long
async def test_an_event_that_is_sent_twice_with_one_key_is_given_once_and_shown_masked(http, world):
    run_id, maker = await world.start("waiting"), await http("maker")
    event = {"event": "paper", "run_id": run_id, "input": {"text": "Ann's secret"}}
    for _ in range(2):
        (await maker.post("/v1/events", json=event, headers={"Idempotency-Key": "k"})).raise_for_status()
    assert len(await world.system.events(run_id, "event.received")) == 1
    assert "secret" not in (await maker.get(f"/v1/runs/{run_id}?wait=30")).text
    assert (await maker.get(f"/v1/runs/{run_id}?unmask=true")).status_code == 403
    trusted = await http(token=await world.system.new_key("dpo", ["auditor", "unmask"]))
    assert "secret" in (await trusted.get(f"/v1/runs/{run_id}?unmask=true")).text
    assert "secret" not in (await trusted.get(f"/v1/runs/{run_id}")).text


@pytest.mark.long
async def test_a_file_of_several_parts_comes_back_whole_and_never_as_a_page(http, world):
    maker, data = await http("maker"), b"<script>" * (limits.FILE_PART_BYTES // 3)

    async def chunks():
        yield data[:5]
        yield data[5:]

    file = (await maker.post("/v1/files?name=é.html", content=chunks())).json()
    assert file == {"file_sha256": hashlib.sha256(data).hexdigest(), "name": "é.html", "size": len(data)}
    await world.start("echo", file)
    back = await maker.get(f"/v1/files/{file['file_sha256']}?name=é.html")
    assert back.content == data
    assert back.headers["Content-Disposition"] == "attachment; filename*=utf-8''%C3%A9.html"
    assert back.headers["X-Content-Type-Options"] == "nosniff"


async def test_a_halt_stops_only_what_it_names_and_an_empty_name_is_not_everything(http, world):
    operator, maker = await http("operator"), await http("maker")
    for name in ("", None):
        assert (await operator.post("/v1/halts", json=WHY | {"workflow": name})).status_code == 400
    (await operator.post("/v1/halts", json=WHY | {"workflow": "refund"})).raise_for_status()
    assert [it["workflow"] for it in (await maker.get("/v1/halts")).json()["items"]] == ["refund"]
    held = await world.maker.submit("refund", {"amount": usd(50)})
    await world.start("echo")
    assert world.skills.done == []
    lifted = (await operator.post("/v1/halts/lift", json=WHY | {"workflow": "refund"})).json()
    assert (len(lifted["lifted"]), lifted["remaining"]) == (1, [])
    await held.result()
    assert world.skills.done == ["pay ann 50"]


@pytest.mark.long
async def test_an_auditor_replays_a_run_and_exports_a_bundle_that_verifies(
    http, world, tmp_path, monkeypatch
):
    run_id, auditor = await world.start("refund", amount=usd(50)), await http("auditor")
    assert (await auditor.get(f"/v1/runs/{run_id}/replay")).json()["identical"] is True
    told = await (await http("maker")).get(f"/v1/runs/{run_id}/explanation?brief=true")
    assert "acme/maker" in told.json()["items"][0]["text"]
    (bundle := tmp_path / "run.zip").write_bytes(
        (await auditor.post("/v1/exports", json={"run_id": run_id})).content
    )
    runs = []
    assert verify(bundle, (world.system.witness / "witness.pub").read_text(), on_run=runs.append).ok
    assert [it.run_id for it in runs] == [run_id]
    monkeypatch.setattr(limits, "HTTP_RUN_BYTES", 100)
    assert "Use the command" in (await auditor.get(f"/v1/runs/{run_id}/replay")).json()["detail"]


class TestSignIn:
    @pytest.fixture
    def host_settings(self, issuer):
        return issuer.host_settings | {"lease_seconds": 600}

    async def test_a_person_votes_with_a_providers_long_token_until_it_expires(self, http, world, issuer):
        gate = await world.gate()
        grant = {"claim": "groups", "value": "risk", "roles": ["checker"], "groups": ["risk"]}
        await world.system.set_rules({"owners": {"tests": "acme/admin"}, "sign_in": [grant]})
        expired, person = (
            await http(token=issuer.token(exp=1)),
            await http(token=issuer.token(pad="x" * 20_000)),
        )
        assert (await expired.post(**vote_on(gate))).status_code == 401
        (await person.post(**vote_on(gate))).raise_for_status()
        [vote] = await world.system.events(gate.run_id, "vote.cast")
        assert vote.principal == "checker@acme.example"
