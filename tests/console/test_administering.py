"""Keys, holds, erasure, schedules and a workflow's history, over HTTP."""

from datetime import date

import pytest
from pydantic import BaseModel

from foureyes import Money, SigningKey, StepContext, Unauthenticated
from tests.console.administering import Form, agree
from tests.support.console import soup, words
from tests.support.payments import one_step
from tests.support.system import until


@pytest.fixture
async def admin(visitor):
    return await visitor("acme/admin")


async def test_a_token_is_shown_once_and_a_change_of_roles_is_a_new_key(system, admin):
    made = await (await Form.at(admin, "people/new", "add")).fill({"Name": "Ann", "maker": True}).send()
    first = soup(made).find(id="token").text
    assert made.history == [] and made.headers["cache-control"] == "no-store"
    assert made.text.count(first) == 1 and first not in str(made.headers) and "It works now" in words(made)

    form = await Form.at(admin, "people/new?principal=ann", "add")
    assert form.control("maker").has_attr("checked")
    refused = await form.fill({"maker": False, "checker": True, "Days until": "30"}).send()
    assert refused.status_code == 400 and "needs the groups" in words(refused)
    made = await Form(admin, refused, "add").fill({"For a checker": "risk, fx"}).send()
    ann = await system.client(token=soup(made).find(id="token").text)
    with pytest.raises(Unauthenticated):
        await ann.whoami()
    await agree(system)
    me = await ann.whoami()
    assert (me.roles, me.groups, bool(me.expires_at)) == (("checker",), ("fx", "risk"), True)

    form = await Form.at(admin, "people/person?principal=ann", "revoke")
    assert "is revoked" in words(page := await form.send(key=form.html.button["value"]))
    assert "Roles checker Votes in fx, risk" in words(page)
    assert "Nothing changed" in words(await form.send(key=form.html.button["value"]))
    with pytest.raises(Unauthenticated, match="revoked"):
        await (await system.client(token=first)).whoami()


async def test_a_program_gets_a_key_and_a_person_a_signing_key(system, admin):
    form = await Form.at(admin, "people/new?program=1", "add")
    assert "Choose at least one role" in words(await form.fill({"Name": "scorer"}).send())
    await form.fill({"For a worker": "triage execute"}).send()
    await agree(system)
    listed = words(await admin.get("/t/acme/people/programs"))
    assert "scorer worker:execute, worker:triage" in listed and "acme/admin" not in listed

    form = await Form.at(admin, "people/person?principal=acme/admin2", "enrol")
    refused = await form.fill({"Public key": "-----BEGIN OPENSSH PRIVATE KEY----- sesame"}).send()
    assert refused.status_code == 400 and "sesame" not in refused.text
    key = SigningKey.generate().public
    await form.fill({"Public key": key}).send()
    assert (await agree(system))["key"] == key


@pytest.mark.long
async def test_an_erasure_is_shown_first_and_a_hold_forbids_it(system, admin, visitor):
    await system.deploy(one_step())
    await system.set_rules({"retention_days": 0})
    maker = await system.client("acme/maker")

    async def finished():
        run = await maker.submit("job", "Zebedee", references=["account=12345"])
        await until(lambda: system.events(run.run_id, "run.summarized"))
        return run.run_id

    async def preview(which="account=12345"):
        return await (await Form.at(admin, "holds", "preview")).fill({"The reference": which}).send()

    first, auditor = await finished(), await visitor("acme/auditor")
    form = (await Form.at(auditor, "holds", "place")).fill({"Reason": "A claim."})
    assert "Name the reference" in words(await form.send())
    placed = await form.fill({"The reference": "account=12345"}).send()
    assert "account=12345 acme/auditor placed it" in words(placed) and "Erase someone" not in words(placed)
    assert "It cannot be erased now. It is under the legal hold" in words(await preview())
    assert "No run has that reference" in words(await preview("account=1"))
    released = await (await Form.at(admin, "holds", "release")).fill({"Reason": "Settled."}).send()
    assert "The hold covers account=12345" in words(released)
    await agree(system)

    shown = await preview()
    assert first in words(shown) and "12345" not in str(shown.url) and "cannot be erased" not in words(shown)
    second = await finished()
    changed = await Form(admin, shown, "erase").fill({"Reason": "They asked."}).send()
    assert changed.status_code == 409 and second in words(changed)
    assert "The business data of 2 runs" in words(await Form(admin, changed, "erase").send())
    await agree(system)
    assert [(await maker.get_run(it)).is_erased for it in (first, second)] == [True, True]
    assert "erasure.refused" not in {it.event_type for it in await system.log()}


class Close(BaseModel):
    day: date
    most: Money
    books: list[str] = []


async def close(ctx: StepContext, request: Close) -> str:
    return "Closed."


@pytest.mark.long
async def test_a_schedule_is_previewed_set_changed_and_removed(system, admin):
    app = one_step(close)
    [definition] = app.definitions()
    definition = definition.model_copy(update={"input_schema": Close.model_json_schema()})
    await system.publish(app)
    await system.token("acme/maker")
    await (await system.client("acme/admin")).publish_workflow(definition)
    await agree(system)

    form = await Form.at(admin, "schedules/edit?workflow=job", "set")
    form.fill({"Name": "close", "Owner": "acme/maker", "Times": "0 18 L * *", "Time zone": "Berlin"})
    assert "The nearest is Europe/Berlin" in words(await form.send(preview="1"))
    previewed = await form.fill({"Time zone": "Europe/Berlin"}).send(preview="1")
    assert "At 18:00 on the last day of every month" in words(previewed)
    assert [", 18:00 CE" in it.text for it in soup(previewed).select("#times li")] == [True] * 5
    typed = {"Day": "{{date}}", "Most": "1,000", "Currency": "EUR", "Books": '["cash"]'}
    form = Form(admin, previewed, "set").fill(typed)
    assert "Its next times" in words(await form.send())
    input = {"day": "{{date}}", "most": {"amount": "1000.00", "currency": "EUR"}, "books": ["cash"]}
    assert (await agree(system))["input"] == input
    assert "There is a schedule called close already" in words(await form.send())

    form = await Form.at(admin, "schedules/edit?schedule=close", "set")
    assert "The schedule is so already" in words(await form.send())
    assert "Its times: from 0 18 L * * to 0 6 * * *." in words(await form.fill({"Times": "0 6 * * *"}).send())
    assert (await agree(system))["input"] == input
    await (await Form.at(admin, "schedules", "remove")).fill({"Reason": "Done."}).send()
    await agree(system)
    assert "There are no schedules" in words(await admin.get("/t/acme/schedules"))


async def test_the_history_goes_by_publications_and_names_who_was_responsible_then(system, admin):
    for version in (1, 2, 1):
        await system.publish(one_step(version=version))
    await system.token("acme/maker")
    await system.set_rules({"owners": {"tests": "acme/maker"}})
    client = await system.client("acme/admin")
    versions = await client.list_versions("job")
    assert [it.responsible["workflow"] for it in versions] == ["acme/maker", "acme/admin", "acme/admin"]

    async def page(query):
        return words(await admin.get(f"/t/acme/workflows/job?{query}"))

    assert "No. 2 to No. 3 The step work Its version: from 2 to 1." in await page("")
    assert "No. 1 to No. 2 The step work Its version: from 1 to 2." in await page("version=2")
    assert "No. 1 to No. 2 The step work Its version: from 1 to 2." in await page("version=1&against=2")
    assert "They are the same version" in await page("against=1")
    assert "job Current Publication 3" in await page(f"version={versions[0].version}")
    first = await page("version=1")
    assert "job Replaced" in first and "What changed" not in first and "acme/maker" not in first

    await system.sql("UPDATE publications SET responsible = NULL")  # as an earlier release left them
    assert (await client.list_versions("job"))[1].responsible["workflow"] == "tests"
    assert "job Retired" in words(await (await Form.at(admin, "workflows/job", "retire")).send())
