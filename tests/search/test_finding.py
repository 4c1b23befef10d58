"""One text finds runs in several ways, and the log's search finds what names a workflow, person or run."""

import pytest

from foureyes import InvalidInput, limits
from tests.support.payments import gate_of, settled


@pytest.mark.long
async def test_one_text_finds_runs_by_whatever_it_stands_for_and_says_which(branch):
    paid = await branch.approved(await branch.ask("12345 500", key="Form 7"), "acme/checker3")
    waiting = await branch.ask("67890 500", references=["Customer = C-9"])
    gate, one, two = await gate_of(branch.system, waiting), paid.run_id, waiting.run_id
    await branch.operator.pause(two, reason="A look.")
    assert (await branch.operator.cancel(one, reason="Too late.")).unchanged

    for text, expected in {
        "12345": [(one, "account=12345")],
        " Account=12345 ": [(one, "Account=12345")],
        "account 12345": [(one, "account=12345")],
        "c-9": [(two, "customer=c-9")],
        "checker3": [(one, "acme/checker3 took part")],
        "ACME/Checker3": [(one, "acme/checker3 took part")],
        "operator": [(two, "acme/operator intervened")],
        "Limit-Change": [(two, "the workflow limit-change"), (one, "the workflow limit-change")],
        "limit change": [(two, "the workflow limit-change"), (one, "the workflow limit-change")],
        "Form 7": [(one, "its key")],
        one.upper(): [(one, "its id")],
        two[:14]: [(two, "the start of its id")],
        gate.gate_id: [(two, "its step check")],
        **{it: [] for it in ("1234", "checker", "account=", "=", "f" * 24, "f" * 25, one[:5], "%", "a.b.1")},
    }.items():
        assert await branch.found(text) == expected, text
    assert await branch.found("maker", state="paused") == [(two, "acme/maker took part")]
    assert await branch.found("12345", state="paused") == []
    assert await branch.operator.list_runs(principal="acme/operator") == []  # a requester or a voter
    assert await branch.found(one, reference="account=67890") == []
    assert await branch.found("c-9", reference="account=67890") == [(two, "customer=c-9", "account=67890")]
    for text in ("a\nb", "x" * (limits.REFERENCE_CHARS + 1)):
        with pytest.raises(InvalidInput, match="one line of at most"):
            await branch.found(text)


async def test_an_account_finds_what_followed_from_its_runs_a_page_at_a_time(branch):
    first = await branch.approved(await branch.ask("12345 500"))
    other, second = await branch.ask("67890 500"), await branch.ask("12345 600")
    parent = await branch.ask("555 1", "case", references=["account=12345"])
    [child] = await branch.maker.list_runs(workflow="limit-change", limit=1)
    rollback = await branch.rolled_back(first)
    fork = await settled(branch.system, await branch.operator.fork(second.run_id, reason="Again."))
    own, led = "account=12345", "account=12345, in a run that led to it"
    runs = [(fork, own), (rollback, led), (child, led), (parent, own), (second, own), (first, own)]

    expected = [(run.run_id, why) for run, why in runs]
    assert other.run_id not in dict(expected)
    assert await branch.found("12345") == await branch.found("", reference=own) == expected
    for at, (run_id, _) in enumerate(expected):
        assert await branch.found("12345", before=run_id, limit=2) == expected[at + 1 : at + 3]
    assert await branch.found("12345", workflow="rollback") == [(rollback.run_id, led)]


async def test_a_search_shows_only_what_its_reader_may_see(branch):
    system, run = branch.system, await branch.ask("12345 500", key="k")
    admin, auditor, stranger = [
        await system.client(it) for it in ("acme/admin", "acme/auditor", "globex/maker")
    ]
    change = await admin.set_rules({"retention_days": 9})
    for text in ("12345", run.run_id, run.run_id[:14], "k", "acme/maker", "limit-change"):
        assert await branch.found(text, auditor), text
        assert await branch.found(text, admin) == await branch.found(text, stranger) == [], text
    for text in (change.run_id, change.run_id[:14], change.gate_id, "admin", "change"):
        assert await branch.found(text) == [], text
        for reader in (admin, auditor):
            assert change.run_id in [it[0] for it in await branch.found(text, reader)], text


async def test_the_log_is_searched_for_what_names_a_workflow_a_person_or_a_run(branch):
    system, operator, run = branch.system, branch.operator, await branch.ask("ada@example.com 5")
    await operator.halt(workflow="limit-change", reason="A look.")
    await operator.unhalt(workflow="limit-change", reason="In order.")
    await operator.halt(workflow="case", reason="Another.")
    token = await system.new_key("acme/examiner", ["auditor", "unmask"])
    auditor = await system.client(token=token, unmask=True)
    await auditor.get_run(run.run_id)
    await system.log()

    async def types(**filters):
        return [it.event_type async for it in auditor.search(**filters)]

    controls, own = ["workflow.published", "halt.set", "halt.lifted"], await system.records(run.run_id)
    assert await types(workflow="limit-change") == [*controls, *(it.event_type for it in own)]
    assert await types(workflow="limit-change", event_type="halt.set") == ["halt.set"]
    assert await types(workflow="limit-change", event_type="run.submitted") == ["run.submitted"]
    assert await types(workflow="limit-change", principal="acme/operator") == controls[1:]
    assert await types(principal="operator") == await types(principal="acme/operator") != []
    by_maker = await types(workflow="limit-change", principal="acme/maker")
    assert await types(workflow="limit-change", principal="maker") == by_maker != []
    assert [it.run_id for it in await branch.operator.list_runs(principal="maker")] == [run.run_id]
    await system.new_key("other/maker", ["maker"])
    with pytest.raises(InvalidInput, match="Several are called maker: acme/maker, other/maker"):
        await types(principal="maker")
    lifted = await anext(auditor.search(event_type="halt.lifted"))
    assert (await types(workflow="limit-change", start=lifted.position))[:2] == [
        "halt.lifted",
        "run.submitted",
    ]
    assert await types(workflow="limit-change", before=run.run_id) == []
    assert await types(about="Limit-Change") == controls
    assert await types(about="examiner") == ["key.created", "data.unmasked"]
    assert await types(about="examiner", event_type="key.created") == ["key.created"]
    assert await types(about=run.run_id) == ["data.unmasked"]
    assert await types(about="nobody") == []
