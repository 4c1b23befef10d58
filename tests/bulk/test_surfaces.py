"""A preview is applied with the command, over HTTP and in the console."""

import asyncio
import os

import pytest
from playwright.async_api import expect

from tests.api.contract import check_reply
from tests.cli.shell import answer, assert_one_sentence, run
from tests.support import api, console
from tests.support.console import follow, press, review


@pytest.mark.long
async def test_over_http(outage, system):
    runs, token = await outage.block(2), await system.token("acme/operator")
    hooks = {"response": [check_reply]}
    async with api.serving(system.host.address) as url, api.caller(url, token, event_hooks=hooks) as http:
        assert (await http.get("/v1/bulk/preview?act=cancel")).status_code == 400
        preview = (await http.get("/v1/bulk/preview?act=cancel&workflow=failing")).json()
        for bad in (None, {"act": "erase", "runs": []}, {"act": "cancel", "runs": [{"run_id": runs[0]}]}):
            assert (await http.post("/v1/bulk", json={"preview": bad, "reason": "No."})).status_code == 400
        del preview["runs"][0]
        reply = await http.post("/v1/bulk", json={"preview": preview, "reason": "A bad batch."})
    assert reply.json()["items"] == [{"run_id": runs[1], "outcome": "done", "detail": "It is cancelled."}]
    assert await outage.states(runs) == ["blocked", "cancelled"]


@pytest.mark.slow
async def test_with_the_command(outage, system, tmp_path):
    runs, outage.is_down = await outage.block(2), False
    key = {"FOUREYES_ADDRESS": system.host.address, "FOUREYES_TOKEN": await system.token("acme/operator")}
    file, env = tmp_path / "preview.json", os.environ | key

    async def say(words):
        return await asyncio.to_thread(run, words, env=env)

    assert_one_sentence(await say("bulk preview cancel"), 1, "at least one filter")
    shown = await say(f"bulk preview redrive --workflow failing --save {file}")
    assert f"To redrive 2 runs, run `foureyes bulk apply {file} --reason WHY`" in shown.stdout
    results = await asyncio.to_thread(answer, f"bulk apply {file} --reason Back", env=env)
    assert [it["outcome"] for it in results] == ["done"] * 2
    assert await outage.states(runs) == ["completed"] * 2
    file.write_text(file.read_text().replace(runs[0], "0" * 25))
    again = await say(f"bulk apply {file} --reason Back")
    assert (again.returncode, "1 refused, 1 unchanged" in again.stderr, runs[1] in again.stdout) == (
        1,
        True,
        True,
    )
    file.write_bytes(b"\xff")
    assert_one_sentence(await say(f"bulk apply {file} --reason Back"), 1, "not a preview")
    file.write_text('{"act": "cancel",\n"runs": [{},]}')
    assert_one_sentence(await say(f"bulk apply {file} --reason Back"), 1, "comma is not allowed: line 2")


@pytest.mark.slow
@pytest.mark.timeout(300)
async def test_in_a_browser(outage, system, tmp_path):
    runs = await outage.block(3)
    async with console.serving(system.host.address, tmp_path) as url, console.chromium() as browser:
        page = await console.new_page(browser, url)
        await page.goto("/")
        await page.get_by_label("Your key").fill(await system.token("acme/operator"))
        await press(page, "Sign in with a key")
        await follow(page, "Runs")
        await expect(page.locator("#bulk")).to_have_count(0)
        await page.goto("/t/acme/runs?workflow=failing")
        await review(page, "bulk-search")
        await follow(page, "Redrive all")
        later, outage.is_down = await outage.block(1), False
        await page.get_by_label("Reason").fill(" ")
        await press(page, "Redrive 3 runs")
        await expect(page.get_by_role("alert")).to_contain_text("needs a reason")
        await page.get_by_label("Reason").fill("The ledger is back.")
        await review(page, "bulk-preview")
        await press(page, "Redrive 3 runs")
        await expect(page.get_by_role("heading", level=1)).to_have_text("Redrive: 3 of 3 runs done")
        await review(page, "bulk-results")
        assert await outage.states(runs + later) == ["completed"] * 3 + ["blocked"]

        await page.goto("/t/acme/runs?state=blocked")
        await follow(page, "Fork all")
        await page.get_by_label("Step to run again").fill("clerk")
        await page.get_by_label("Version").select_option("The current one")
        await press(page, "Update the preview")
        await page.get_by_label("Reason").fill("The prompt is mended.")
        await review(page, "bulk-fork")
        await press(page, "Fork 1 run")
        await expect(page.locator("#results")).to_contain_text("Its fork is the run")
