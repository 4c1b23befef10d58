"""A rate limit is waited out, and uses up no attempt."""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from foureyes import Bounds, Retry, limits
from tests.providers.desk import WAYS, desk
from tests.providers.mock import Refusal, says
from tests.providers.mock_openai import OpenAI
from tests.providers.mock_others import Gemini
from tests.support.console import Visitor, serving, words
from tests.support.system import until

ONCE = Retry(attempts=1)
BUSY = Refusal("Rate limit reached.", 429, "rate_limit_exceeded")
NOBODY = says({"names": []})


async def wait_of(system, run, count=1):
    """In seconds, once the step has been put off `count` times."""

    async def retries():
        return (await system.events(run.run_id, "step.retried"))[count - 1 :]

    retried = (await until(retries, 10))[0]
    assert retried.data["cause"] == "rate_limited"
    return (
        datetime.fromisoformat(retried.data["due_at"]) - datetime.fromisoformat(retried.ts)
    ).total_seconds()


@pytest.mark.long
async def test_a_step_waits_as_it_is_told_at_no_cost_to_its_attempts_or_its_budget(serve, submit, system):
    openai, app = serve(OpenAI(), NOBODY), desk(Bounds(tokens=3_000), retry=ONCE)
    for way in WAYS:
        openai.requests.clear()
        openai.script(*[openai.error(BUSY, **{"Retry-After": "600"})] * 2)
        run = await submit(app, way)
        for count in (1, 2):
            assert 600 <= await wait_of(system, run, count) <= 720
            await system.host.skip(seconds=500)
            assert len(openai.requests) == count
            await system.host.skip(seconds=220)
        assert (await run.wait()).stop_reason == "completed"


@pytest.mark.long
async def test_each_form_of_retry_after_gives_a_wait_within_the_limit(serve, submit, system):
    openai, app = serve(OpenAI()), desk(retry=ONCE)
    operator = await system.client("acme/operator")
    soon, most = datetime.now(UTC) + timedelta(minutes=10), limits.RETRY_AFTER_SECONDS
    waits = [
        ({"Retry-After": format_datetime(soon, usegmt=True)}, 500, 720),
        ({"Retry-After": soon.ctime()}, 500, 720),
        ({"Retry-After": "1", "retry-after-ms": "90500"}, 90.5, 109),
        *(
            ({"Retry-After": it}, most, most * 1.2)
            for it in ("86400", "1e400", "Fri, 31 Dec 9999 23:59:59 GMT")
        ),
    ]
    useless = [
        "",
        "soon",
        "-5",
        "nan",
        "Thu, 01 Jan 1970 00:00:00 GMT",
        f"Thu, 01 Jan {'9' * 30} 00:00:00 GMT",
    ]
    for headers, least, longest in [*waits, *(({"Retry-After": it}, 0.5, 1) for it in useless)]:
        openai.respond = lambda _, headers=headers: openai.error(BUSY, **headers)
        run = await submit(app, "ask")
        assert least <= await wait_of(system, run) <= longest, headers
        await operator.cancel(run.run_id, reason="Its wait is known.")


async def test_geminis_wait_is_read_from_its_error(serve, submit, system):
    gemini = serve(Gemini())
    gemini.script(gemini.error(BUSY, retryDelay="37.5s"))
    assert 37.5 <= await wait_of(system, await submit(desk(), "ask")) <= 45


async def test_a_wait_is_told_as_one_by_explain_and_the_console(serve, submit, system, tmp_path):
    openai = serve(OpenAI())
    openai.script(openai.error(BUSY, **{"Retry-After": "600"}))
    await wait_of(system, run := await submit(desk(), "ask"))
    [retried] = await system.events(run.run_id, "step.retried")
    told = await (await system.client("acme/auditor")).explain(run.run_id)
    assert [it.text for it in told if it.event_type == "step.retried"] == [
        f"Attempt 1 of 'ask' met its model's rate limit, "
        f"and the next was put off until {retried.data['due_at'][:19].replace('T', ' ')} UTC."
    ]
    async with serving(system.host.address, tmp_path) as url, Visitor(url) as visitor:
        await visitor.post("/sign-in", data={"key": await system.token("acme/auditor")})
        page = words(await visitor.get(f"/t/acme/steps/{retried.data['step']}"))
    assert "Its rate limit has been reached." in page


async def test_waits_are_bounded_and_a_redrive_allows_them_again(serve, submit, system, monkeypatch):
    monkeypatch.setattr(limits, "RATE_LIMIT_WAITS", 2)
    openai = serve(OpenAI(), NOBODY)
    openai.script(*[openai.error(BUSY)] * 5)
    run = await submit(desk(retry=Retry(attempts=2)), "ask")
    for count in (1, 2, 3):
        await wait_of(system, run, count)
        await system.host.skip(seconds=5)
    operator = await system.client("acme/operator")
    [dead] = await until(operator.list_dead_letters)
    assert (dead.cause, len(openai.requests)) == ("rate_limited", 4)
    assert "rate limit has been reached" in dead.error

    await operator.redrive(dead.id)
    await wait_of(system, run, 4)
    await system.host.skip(seconds=5)
    assert (await run.result()).stop_reason == "completed"


async def test_an_account_with_no_credit_is_named_and_not_tried_again(serve, submit, system):
    openai = serve(OpenAI())
    openai.script(openai.error(Refusal("You exceeded your current quota.", 429, "insufficient_quota")))
    assert (await (await submit(desk(), "team")).wait()).state == "blocked"
    [dead] = await (await system.client("acme/operator")).list_dead_letters()
    assert "insufficient_quota" in dead.error
    assert len(openai.requests) == 1
