"""Who may make each call, tried on things that exist."""

import pytest

from foureyes import SigningKey
from foureyes.signing.statements import key_statement
from foureyes_api.routes import OPERATIONS
from tests.backtests.drafts import REPORT
from tests.deploy.files import output_of

SUBMIT = {"maker", "checker", "runtime"}
READ = SUBMIT | {"operator", "auditor"}
FOLLOW = READ | {"admin"}
EVERYONE = FOLLOW | {"notifier", "worker/execute"}
PEOPLE = FOLLOW - {"runtime"}
OPERATOR, AUDITOR = {"operator"}, {"auditor"}
WHY = {"reason": "Because."}
PAPER = {"input": {"text": "Seen."}}

# In an order in which each can succeed. A row is who may, and then the body and what else the request has.
MATRIX = {
    "whoami": (EVERYONE,),
    "list_workflows": (FOLLOW,),
    "get_workflow": (FOLLOW,),
    "list_runs": (FOLLOW,),
    "get_run": (READ,),
    "get_conversation": (READ,),
    "get_step": (READ,),
    "follow_run": (READ, None, {"run_id": "paid_run_id"}),
    "list_gates": (FOLLOW,),
    "list_inbox": (FOLLOW,),
    "list_forms": (READ,),
    "download_file": (READ,),
    "list_dead_letters": (OPERATOR | AUDITOR,),
    "list_schedules": (FOLLOW,),
    "list_run_records": (AUDITOR,),
    "explain_run": (AUDITOR,),
    "replay_run": (AUDITOR,),
    "search_records": (AUDITOR,),
    "get_log": (OPERATOR | AUDITOR,),
    "get_oversight": (OPERATOR | AUDITOR,),
    "export_bundle": (AUDITOR, {}),
    "place_hold": (AUDITOR | {"admin"}, WHY),
    "list_archives": (AUDITOR | {"admin", "operator"},),
    "list_holds": (AUDITOR | {"admin"},),
    "attach_backtest": (AUDITOR, {"report": REPORT}, {"run_id": "publication_id"}),
    "list_backtests": (READ,),
    "start_run": (SUBMIT, {"workflow": "echo", "input": 1}),
    "plan_run": (SUBMIT, {"goal": "Refund Ann."}),
    "upload_file": (SUBMIT | OPERATOR, b"A file."),
    "get_statement": (READ, WHY | {"choice": "approve", "digest": "{digest}"}),
    "vote": ({"checker"}, WHY | {"choice": "approve", "digest": "{digest}"}),
    "send_event": (SUBMIT, PAPER | {"event": "paper", "reference": "case=18"}),
    "fill_form": ({"checker"}, PAPER),
    "pause_run": (OPERATOR, WHY),
    "resume_run": (OPERATOR, WHY),
    "cancel_run": (OPERATOR, WHY),
    "preview_fork": (OPERATOR,),
    "fork_run": (OPERATOR, WHY),
    "roll_back_run": (OPERATOR, WHY, {"run_id": "paid_run_id"}),
    "preview_bulk": (OPERATOR | AUDITOR, None, {}, {"act": "redrive", "state": "blocked"}),
    "apply_bulk": (OPERATOR, WHY | {"preview": {"act": "cancel", "runs": []}}),
    "redrive": (OPERATOR,),
    "override_step": (OPERATOR, WHY | {"output": "Done by hand."}),
    "settle_effect": (OPERATOR, WHY | {"applied": False}, {"step_id": "effect_id"}),
    "pause_schedule": (OPERATOR, WHY),
    "resume_schedule": (OPERATOR, WHY),
    "backfill_schedule": (OPERATOR, WHY | {"since": "{now}"}),
    "halt": (OPERATOR, WHY),
    "list_halts": (FOLLOW,),
    "unhalt": (OPERATOR, WHY),
    "list_people": (AUDITOR | {"admin"},),
    "list_worker_keys": (AUDITOR | {"admin"},),
    "preview_removal": ({"admin"},),
    "remove_person": ({"admin"}, WHY | {"principal": "acme/maker9"}),
    "reinstate_person": ({"admin"}, WHY | {"principal": "acme/maker9"}),
    "list_proposals": (FOLLOW,),
    "withdraw_proposal": ({"admin"}, WHY, {"run_id": "proposal_id"}),
    "list_signers": (PEOPLE,),
    "enrol_signer": (PEOPLE, {"key": "{key}"}),
    "get_key_statement": (PEOPLE, {"key": "{key}"}),
    "add_signing_key": (PEOPLE, {"key": "{key}", "signature": "{signature}"}),
    "revoke_signing_key": (PEOPLE,),
}


def test_every_route_has_a_row():
    assert sorted(MATRIX) == sorted(it.handler.__name__ for it in OPERATIONS)


async def call(caller, operation, names, body=None, renamed=(), asked=(), **query):
    query.update(asked)
    path = operation.path.format(**names | {it: names[renamed[it]] for it in renamed})
    if isinstance(body, bytes):
        return await caller.post(path, content=body, params={"name": "a.txt", **query})
    if operation.handler.__name__ == "preview_removal":
        query["principal"] = "acme/maker9"
    filled = body and {key: it.format(**names) if isinstance(it, str) else it for key, it in body.items()}
    return await caller.request(operation.method, path, json=filled, params=query)


def second_device(who, key, folder):
    """A new key of that person, with what ssh-keygen prints when the one that they have signs for it."""
    new = SigningKey.generate()
    key.save(folder / who)
    statement = key_statement("acme", f"acme/{who}", new.public)
    signature = output_of("ssh-keygen", "-Y", "sign", "-n", "foureyes", "-f", folder / who, input=statement)
    return {"key": new.public, "fingerprint": new.fingerprint, "signature": signature}


@pytest.mark.slow
@pytest.mark.timeout(300)
async def test_each_call_is_open_to_its_roles_in_their_own_tenant_and_to_nobody_else(http, world, tmp_path):
    names = await world.one_of_each()
    names["now"] = (await world.maker.list_schedules())[0].backfill_from
    names["proposal_id"] = (await world.admins[0].set_rules({"concurrency": 999})).run_id
    await world.system.token("acme/maker9")
    await world.system.raw_worker("plan", "draft")
    keys = await world.system.enrol("admin", "admin2", *PEOPLE - {"admin"})
    devices = {who: second_device(who, key, tmp_path) for who, key in keys.items()}
    callers = {it: await http(it) for it in EVERYONE}
    strangers = {it: await http(f"globex/{it}") for it in FOLLOW}
    nobodies = [await http(), await http(token="fe_unknown")]
    operations, wrong = {it.handler.__name__: it for it in OPERATIONS}, []

    async def expect(statuses, who, caller, **query):
        reply = await call(
            caller, operation, names | devices.get(who, devices["maker"]), *MATRIX[name][1:], **query
        )
        if reply.status_code not in statuses:
            wrong.append((name, who, reply.status_code, reply.text[:200]))

    for name, (allowed, *_) in MATRIX.items():
        operation, role = operations[name], min(allowed)
        for nobody in nobodies:
            await expect({401}, "nobody", nobody)
        for who in sorted(EVERYONE - allowed):  # to an administrator, a business run is not there
            statuses = {403, 404} if who == "admin" else {403}
            if name == "withdraw_proposal" and who in READ - AUDITOR:  # nor is a change, to these
                statuses = {404}
            await expect(statuses, who, callers[who], tenant="acme")
        if name != "whoami":
            await expect({403}, "a stranger who names the tenant", strangers[role], tenant="acme")
        if "{" in operation.path:
            await expect({404}, "a stranger", strangers[role])
        for who in sorted(allowed):
            await expect({operation.status}, who, callers[who], tenant="acme")
    assert not wrong, "\n".join(map(str, wrong))


@pytest.mark.long
async def test_lists_hold_nothing_of_another_tenant(http, world):
    gate = await world.gate()
    for role, paths in {"checker": ["runs", "gates", "inbox"], "auditor": ["records"]}.items():
        own, other = await http(role), await http(f"globex/{role}")
        await world.system.log()
        for path in paths:
            assert gate.run_id in (await own.get(f"/v1/{path}?limit=1000")).text
            assert gate.run_id not in (await other.get(f"/v1/{path}?limit=1000")).raise_for_status().text
    for path in ("gates", "forms"):
        assert (
            await (await http("globex/checker")).get(f"/v1/{path}?run_id={gate.run_id}")
        ).status_code == 404


async def test_a_revoked_key_stops_working_though_its_connection_is_kept(http, system):
    maker, admin = await http("maker"), await system.client("acme/admin")
    await admin.revoke_key((await maker.get("/v1/me")).json()["key_id"])
    refused = await maker.get("/v1/runs")
    assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, "Bearer")


async def test_the_server_never_uses_a_key_of_its_own_environment(http, system, monkeypatch):
    monkeypatch.setenv("FOUREYES_TOKEN", await system.token("acme/maker"))
    nobody = await http()
    for header in (b"Bearer", b"Bearer \xa0", b"Bearer caf\xe9", b"Basic YTpi"):
        assert (await nobody.get("/v1/me", headers={"Authorization": header})).status_code == 401
