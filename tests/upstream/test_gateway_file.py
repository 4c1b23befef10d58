"""A gateway's file, and the workflows that it stands for."""

import json

import pytest

from foureyes import Conflict, InvalidInput, NotFound, Refused, load_gateway
from foureyes_local.publishing import publish_all

FILE = """\
owner: ledger-owner
servers:
  ledger:
    command: COMMAND
    tools:
      balance: free
      pay:
        group: risk
        currency: currency
        quorum:
          field: amount
          tiers:
            - {up_to: {amount: 100, currency: USD}, quorum: 0}
            - {up_to: {amount: 1000, currency: USD}, quorum: 1}
            - {up_to: {amount: 5000, currency: USD}, quorum: 2}
"""


@pytest.fixture
def load(upstream):
    def load(text=FILE):
        (path := upstream.folder / "gateway.yaml").write_text(
            text.replace("COMMAND", json.dumps(upstream.command))
        )
        return load_gateway(path)

    return load


@pytest.fixture
def foureyes_app(load):
    return load()


def pay(amount, currency="usd"):
    return {"account": "7", "amount": amount, "currency": currency}


async def test_only_the_named_tools_are_published_and_a_free_call_is_recorded(upstream, people):
    assert [it.name for it in await people.maker.list_workflows()] == ["balance", "pay"]
    assert len(upstream.starts) == 1
    await people.start("balance", {"account": "7"})
    run = await people.ending()
    said = {"content": [{"type": "text", "text": "balance 7: fine"}], "isError": False}
    assert (run.stop_reason, run.input, run.output) == ("completed", {"account": "7"}, said)
    run = await people.start("balance", {"account": "unknown"})
    assert (run.stop_reason, run.output["isError"]) == ("tool_error", True)
    with pytest.raises(InvalidInput, match="account"):
        await people.start("balance", {})


async def test_a_free_call_that_fails_ends_its_run_and_leaves_no_dead_letter(upstream, people):
    run = await people.start("balance", {"account": "dies"})
    assert run.stop_reason == "max_attempts" and "'ledger' did not answer" in json.dumps(run.output)
    upstream.change("balance", description="Other.")
    run = await people.start("balance", {"account": "7"})
    assert run.state == "finished" and "another description" in json.dumps(run.output)
    assert await people.operator.list_dead_letters() == []


@pytest.mark.long
async def test_tiers_hold_for_an_amount_that_is_a_plain_number(upstream, people):
    await people.start("pay", pay(100))
    assert (await people.ending()).stop_reason == "completed"
    for amount, voters in (100.01, ["checker1"]), (1000.5, ["checker1", "checker2"]):
        await people.start("pay", pay(amount))
        states = [(await people.vote(by=it)).state for it in voters]
        assert states == [*["waiting"] * (len(voters) - 1), "finished"]
        assert (await people.ending()).output["isError"] is False
    refused = [pay(5000.01), pay(1, "EUR"), pay(-1), pay(0.001), pay(1e300), {"account": "7", "amount": 1}]
    endings = [(await people.start("pay", it)).stop_reason for it in refused]
    assert endings == ["rejected", *["failed"] * 5]
    assert [it["amount"] for _, it in upstream.calls] == [100, 100.01, 1000.5]


@pytest.mark.long
async def test_a_persons_limit_holds_for_a_plain_number(people):
    await people.local.set_rules(
        {"limits": {"people": {"acme/checker1": [{"amount": "500", "currency": "USD"}]}}}
    )
    await people.start("pay", pay(500.01))
    with pytest.raises(Refused, match="limit"):
        await people.vote()
    await people.vote(by="checker2")
    await people.ending()


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("balance: free", "balance: allow", r"yaml:6: `servers.ledger.tools.balance` .*`free`, or a gate"),
        ("balance: free", "balance: {}", r"yaml:6: .*balance.group` is missing"),
        ("balance: free", "balance: {free: false}", r"yaml:6: .*balance.free` must be True"),
        ("balance: free", "balance: {free: true, group: risk}", r"yaml:6: .*group` is not a known key"),
        ("balance: free", "balance: {group: risk, quorum: 0}", r"yaml:6: .*from 1 to 100 people"),
        ("balance: free", "balance: {group: risk, expires: 30}", r"yaml:6: .*a unit"),
        ("balance: free", "balance: {group: risk, may_lower: amount}", r"yaml:6: `may_lower`"),
        ("group: risk", "gruop: risk", r"yaml:8: .*gruop` is not a known key"),
        ("balance: free", "Pay: free", r"yaml:7: The name 'pay' is taken"),
        ("balance: free", "get_run: free", r"yaml:6: The name 'get_run' is taken"),
        ("command: COMMAND", "command: python server.py", r"yaml:4: .*must be a list"),
        ("command: COMMAND", "comand: [x]", r"yaml:4: .*comand` is not a known key"),
        ("    command: COMMAND\n", "", r"yaml:3: .*either a `command` or a `url`"),
        ("owner: ledger-owner\n", "", r"yaml:1: `owner` is missing"),
    ],
)
def test_a_fault_is_told_with_its_line(load, old, new, told):
    with pytest.raises(InvalidInput, match=told):
        load(FILE.replace(old, new))


def test_a_file_as_people_save_it_gives_the_same_workflows(load):
    saved = "\ufeff" + FILE.replace("free", "Free").replace("\n", "\r\n")
    assert load(saved).definitions() == load().definitions()


def test_a_tool_with_any_name_is_a_workflow(load, upstream):
    upstream.offer(
        [
            it | {"name": name}
            for it, name in zip(upstream.tools, ["bank.getBalance", "pay", "2fa"], strict=True)
        ]
    )
    text = FILE.replace("balance: free", "bank.getBalance: free\n      2fa: {free: true, name: second}")
    pins = {it.name: [pin["name"] for pin in it.nodes[-1].mcp.values()] for it in load(text).definitions()}
    assert pins == {"bank_getbalance": ["bank.getBalance"], "second": ["2fa"], "pay": ["pay"]}


async def test_a_server_that_tells_of_changes_is_asked_again_only_then_or_before_a_write(upstream, people):
    (upstream.folder / "tells").touch()
    await people.start("balance", {"account": "7"})
    asked = len(upstream._logged("lists"))
    for account in ("7", "changes"):
        assert (await people.start("balance", {"account": account})).stop_reason == "completed"
    assert len(upstream._logged("lists")) == asked
    assert "another description" in json.dumps((await people.start("balance", {"account": "7"})).output)

    for state in ("finished", "blocked"):
        assert (await people.start("pay", pay(1))).state == state
        upstream.change("pay", description="Changed, and not told.")


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("field: amount", "field: amout", "names `amout`, and the tool has only: account, amount, currency"),
        ("currency: currency", "currency: curency", "names `curency`"),
        ("        currency: currency\n", "", "needs a `currency`"),
        (
            "group: risk",
            "group: risk\n        also: [{group: legal, when: subject.amout > 9}]",
            "names `amout`",
        ),
        ("servers:", "sensitive: [acount]\nservers:", "`acount`, which no tool takes"),
        ("servers:", "sensitive: [payee.account]\nservers:", "Write `account` alone"),
    ],
)
def test_a_field_that_no_tool_has_is_refused_before_any_call(load, old, new, told):
    with pytest.raises(InvalidInput, match=told):
        load(FILE.replace(old, new)).definitions()


def test_fields_that_the_tools_have_are_taken(load):
    also = "also: [{group: legal, when: \"subject.account.startsWith('subject.x') || subject.amount > 9\"}]"
    text = FILE.replace("group: risk", f"group: risk\n        {also}").replace(
        "servers:", "sensitive: [account]\nservers:"
    )
    assert len(load(text).definitions()) == 2


@pytest.mark.long
async def test_a_tool_that_leaves_the_file_is_retired_and_can_come_back(load, people):
    admin, second = (people.local.client(f"acme/{it}") for it in ("admin", "admin2"))
    await people.start("balance", {"account": "7"})
    await publish_all(admin, second, load(FILE.replace("      balance: free\n", "")).definitions())
    assert [it.name for it in await people.maker.list_workflows()] == ["pay"]
    with pytest.raises(NotFound):
        await people.start("balance", {"account": "7"})
    await publish_all(admin, second, load().definitions())
    await people.start("balance", {"account": "7"})
    await people.ending()
    assert len(await admin.list_versions("balance")) == 2

    await people.local.set_schedule("daily", "balance", {"account": "7"}, cron="0 0 * * *")
    with pytest.raises(Conflict, match="Remove the schedule first"):
        await admin.retire_workflow("balance")


async def test_a_repeat_is_known_however_its_numbers_are_spelt(upstream, people):
    runs = [await people.maker._submit_once("pay", pay(it), "") for it in (21, 21.0, 2.1e1, 21.01)]
    assert [it.run_id == runs[0].run_id for it in runs] == [True, True, True, False]


async def test_a_rule_with_tiers_takes_spot_checks(load, local, people):
    app = load(FILE.replace("currency: currency", "currency: currency\n        spot_check: 0.1"))
    await publish_all(local.client("acme/admin"), local.client("acme/admin2"), app.definitions())
    local.spot_check("all")
    run = await people.maker.submit("pay", pay(5))
    assert [it.spot_check for it in await people.maker.list_gates(run.run_id)] == [0.1]
