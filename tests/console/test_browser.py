"""People at work in Chromium. Every page that they reach is also checked with axe-core."""

import asyncio
import re

import pytest
from playwright.async_api import expect
from pydantic import BaseModel

from foureyes import App, File, StepContext, StepFailed, verify
from foureyes_local.dev_stack import DevStack
from tests.support.console import PHONE, follow, new_page, press, review
from tests.support.payments import one_step
from tests.support.refunds import waiting_refund
from tests.support.scripted_model import ScriptedModel, says

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

MARKUP = "<img src=x onerror=alert(1)><b id=injected>"


@pytest.fixture(scope="module")
def stack():
    with DevStack(None, console=True) as stack:
        yield stack


@pytest.fixture
def sample(stack, browser):
    async def sign_in(name, **options):
        page = await new_page(browser, stack.console_url, **options)
        await page.goto("/")
        await press(page, f"acme/{name}")
        return page

    return sign_in


async def start(maker, workflow):
    await follow(maker, "Start a run")
    await maker.get_by_role("link", name=workflow).click()


async def ask_for_a_limit(maker, amount):
    await start(maker, "limit-change")
    await maker.get_by_label("Request").fill(f"Raise the daily limit of account 12345 to {amount}")
    await press(maker, "Start the run")


async def test_a_limit_change_passes_two_checkers_and_its_bundle_verifies(stack, sample):
    maker = await sample("maker")
    await ask_for_a_limit(maker, "$50,000")
    await follow(maker, "Open the gate")
    await expect(maker.locator("#standing")).to_contain_text("You may not approve.")
    await expect(maker.get_by_role("button", name="Approve")).to_have_count(0)
    await maker.go_back()

    first, second = await sample("checker1", viewport=PHONE), await sample("checker2")
    await review(first, "inbox")
    await first.get_by_role("link", name="to 50,000.00 USD").click()
    await expect(first.locator(".change .after")).to_contain_text("50,000.00 USD")
    await expect(first.locator(".cited").first).to_contain_text("policy:")
    await first.get_by_label("Reason").fill("The customer's turnover supports it.")
    await press(first, "Approve")
    await follow(first, "Inbox")
    await expect(first.get_by_text("Nothing waits for you")).to_be_visible()
    await review(first, "inbox-empty")

    await second.get_by_role("link", name="to 50,000.00 USD").press("Enter")
    await expect(second.locator("#decision")).to_contain_text("The customer's turnover supports it.")
    await review(second, "gate")
    await second.get_by_label("Reason").focus()
    await second.keyboard.type("I agree.")
    await second.keyboard.press("Tab")
    await second.keyboard.press("Enter")
    await expect(maker.locator("h1")).to_contain_text("to 50,000.00 USD Approved")  # with no reload
    await review(maker, "run")
    await maker.locator("[data-node=plan]").click()
    await expect(maker.locator("summary", has_text="The tool").first).to_be_visible()
    await review(maker, "step")

    auditor = await sample("auditor")
    await review(auditor, "audit")
    await follow(auditor, "Runs")
    await review(auditor, "runs")
    await auditor.get_by_role("link", name="limit-change").first.click()
    async with auditor.expect_download() as download:
        await press(auditor, "Download its bundle")
    verdict = verify(await (await download.value).path(), stack.witness_key.read_text())
    assert (verdict.ok, verdict.effects, verdict.approved) == (True, 1, 1)
    await follow(auditor, "Records")
    await review(auditor, "records")
    await auditor.go_back()
    await follow(auditor, "Replay")
    await expect(auditor.locator("h1")).to_have_text("Replay Identical")
    await review(auditor, "replay")
    for name, path in (
        ("workflows", "workflows"),
        ("workflow", "workflows/limit-change"),
        ("problem", "runs/none"),
    ):
        await auditor.goto(f"/t/acme/{path}")
        await review(auditor, name)
    await auditor.get_by_text("acme/auditor").click()
    await press(auditor, "Sign out")
    await review(auditor, "sign-in")


async def test_a_halt_holds_a_reconciliation_which_then_grows_to_a_thousand_findings(sample, tmp_path):
    operator, maker = await sample("operator"), await sample("maker")
    await follow(operator, "Kill switch")
    await operator.get_by_label("Reason").fill("A drill.")
    await operator.get_by_label("I mean to stop").check()
    await press(operator, "Halt")
    await expect(operator.get_by_text("No effect was applied.")).to_be_visible()
    await review(operator, "receipt")

    invoices, contracts = tmp_path / "invoices.csv", tmp_path / "contracts.csv"
    contracts.write_text(
        "contract_id,vendor,unit_price,currency,valid_from,valid_to\n"
        "C-1,Paper Ltd,10.00,EUR,2026-01-01,2026-12-31\n"
    )
    rows = "".join(f"INV-{n},C-1,Paper Ltd,2027-03-01,{n},10.00,EUR\n" for n in range(1, 1_001))  # late
    invoices.write_text(f"invoice_id,contract_id,vendor,invoice_date,quantity,unit_price,currency\n{rows}")
    await start(maker, "reconcile")
    await expect(maker.locator(".banner")).to_contain_text("Halted: all of acme.")
    await review(maker, "start")
    await maker.get_by_label("Invoices").set_input_files(invoices)
    await maker.get_by_label("Contracts").set_input_files(contracts)
    await press(maker, "Start the run")
    await expect(maker.locator("[data-node=read]")).to_have_attribute("data-state", "queued")
    await expect(maker.locator("[data-node]")).to_have_count(6)

    await follow(operator, "Lift the halt")
    await review(operator, "halt")
    await operator.get_by_label("Reason").first.fill("The drill is over.")
    await press(operator, "Lift the halt")
    await expect(maker.locator(".banner")).to_have_count(0)
    await expect(maker.locator("[data-node=investigate]")).to_contain_text(
        "1,000 of 1,000 done", timeout=90_000
    )
    await expect(maker.locator("[data-node=check]")).to_have_attribute("data-state", "waiting")
    await review(maker, "run-grown")
    await operator.reload()
    await review(operator, "operations")

    checker = await sample("checker3")
    await checker.get_by_role("link", name="invoices.csv: 1000 invoices to reconcile").click()
    await checker.wait_for_url("**/gates/**")  # and for its scripts
    table = checker.locator("[data-table]").first
    await expect(table.locator(".row [role=status]")).to_have_text("1,000 of 1,000 rows")
    for _ in range(2):
        await table.locator("th button", has_text="Invoice id").click()
    await expect(table.locator("td").first).to_have_text("INV-1000")
    await table.locator("input").fill("inv-99")
    await expect(table.locator(".row [role=status]")).to_have_text("11 of 1,000 rows")
    await expect(table.locator("tbody:visible").first).to_contain_text(
        "contracts.csv, row 2: C-1 with Paper Ltd"
    )
    assert await table.locator(".scroll").evaluate("it => it.scrollWidth - it.clientWidth") == 0
    await review(checker, "gate-findings")
    await table.get_by_role("link", name="invoices.csv, row 1000").press("Enter")
    await expect(checker.locator("h1")).to_have_text("invoices.csv, row 1000")
    await expect(checker.locator(".fields")).to_contain_text("INV-999")
    await review(checker, "source-row")


async def test_an_operator_redrives_a_dead_letter(system, person):
    is_mended = asyncio.Event()

    async def work(ctx: StepContext, text: str) -> str:
        if not is_mended.is_set():
            raise StepFailed("The ledger is closed.")
        return text

    await system.deploy(one_step(work))
    run = await (await system.client("acme/maker")).submit("job", "x")
    await run.wait()
    operator = await person("operator")
    await expect(operator.locator("#dead")).to_contain_text("The ledger is closed.")
    await review(operator, "operations-dead")
    await follow(operator, "work")
    await review(operator, "step-dead")
    is_mended.set()
    await press(operator, "Redrive")
    await expect(operator.get_by_text("None to redrive")).to_be_visible()
    assert (await run.result()).stop_reason == "completed"


async def reload_sends_nothing(page):
    sent = []
    page.on("request", note := lambda it: sent.append(it.method))
    await page.reload()
    page.remove_listener("request", note)
    assert set(sent) == {"GET"}


async def test_reloading_the_answer_to_a_form_never_sends_it_again(system, person):
    run, other = await waiting_refund(system), await system.client("acme/operator2")
    operator = await person("operator")
    await follow(operator, "Kill switch")
    await operator.get_by_label("Reason").fill(" ")
    await operator.get_by_label("I mean to stop").check()
    await press(operator, "Halt")
    await expect(operator.get_by_role("alert")).to_contain_text("needs a reason")
    await reload_sends_nothing(operator)

    await operator.get_by_label("Reason").fill("A drill.")
    await operator.get_by_label("I mean to stop").check()
    await press(operator, "Halt")
    await expect(operator.locator("h1")).to_have_text("The halt is on")
    await other.unhalt(reason="Over.")
    await reload_sends_nothing(operator)
    await expect(operator.locator("h1")).to_have_text("The halt has since been lifted")
    assert await other.list_halts() == []

    await other.pause(run.run_id, reason="A sanctions hit.")
    # A page that heard of the cancel below would disable its button, so this one hears of no change.
    await operator.route(re.compile(r"/change\?"), lambda route: route.abort())
    await operator.goto(f"/t/acme/runs/{run.run_id}")
    await expect(operator.locator("#stale")).to_contain_text("This page has stopped updating.")
    await operator.locator("summary", has_text="Resume").click()
    await review(operator, "run-paused")
    await operator.get_by_label("Reason").first.fill("Cleared.")
    await other.cancel(run.run_id, reason="Confirmed.")
    await press(operator, "Resume the run")
    await expect(operator.locator("h1")).to_have_text("That cannot be done now")
    await reload_sends_nothing(operator)
    await expect(operator.locator("h1")).to_have_text("order 1 Cancelled")


async def test_reloading_an_unmasked_page_or_a_refused_sign_in_sends_nothing(system, console, browser):
    await system.deploy(one_step())
    run = await (await system.client("acme/maker")).submit("job", "card 4111 1111 1111 1111")
    await run.wait()
    page = await new_page(browser, console)
    await page.goto(f"/t/acme/runs/{run.run_id}")
    await page.get_by_label("Your key").fill("wrong")
    await press(page, "Sign in with a key")
    await expect(page.get_by_role("alert")).to_be_visible()
    await reload_sends_nothing(page)

    await page.get_by_label("Your key").fill(await system.new_key("ann", ["operator", "unmask"]))
    await press(page, "Sign in with a key")
    await press(page, "Show it, on record")
    await expect(page.locator("main")).to_contain_text("4111 1111")
    await reload_sends_nothing(page)
    await expect(page.locator("main")).to_contain_text("[card ending 1111]")
    assert page.faults == []


@pytest.fixture
def model(monkeypatch):
    with ScriptedModel(says({"text": f"reply {MARKUP}"})) as model:
        for name, value in model.environment().items():
            monkeypatch.setenv(name, value)
        yield model


class Letter(BaseModel):
    text: str
    scan: File


class Reply(BaseModel):
    text: str


async def test_markup_in_a_request_a_reply_a_file_name_and_a_reason_stays_text(system, person, model):
    app = App()

    @app.skill(role="execute")
    async def answer(ctx: StepContext, letter: Letter) -> Reply:
        return await ctx.ask(Reply, text=letter.text)

    flow = app.workflow("letter", owner="tests", input=Letter)
    flow.gate("check", subject=flow.step(answer), group="risk", quorum=2)
    await system.deploy(app)
    maker, checker, auditor = [await person(name) for name in ("maker", "checker1", "auditor")]
    await start(maker, "letter")
    await maker.get_by_label("Text").fill(f"asked {MARKUP} \u202e001")
    await maker.get_by_label("Scan").set_input_files(
        {"name": f"file {MARKUP}", "mimeType": "text/html", "buffer": b"x"}
    )
    await press(maker, "Start the run")
    await follow(maker, "Open the gate")
    await checker.goto(maker.url)
    await checker.get_by_label("Reason").fill(f"reason {MARKUP}")
    await press(checker, "Approve")

    run = checker.url.partition("?")[0]
    everything = ("asked", "file", "reply", "reason")
    for url, sources in (
        (maker.url, everything),
        (run, everything),
        (f"{run}/records", everything),
        (maker.url.replace("gates", "steps").replace("check.", "answer."), everything[:3]),
        ("/t/acme/gates", everything[:1]),
    ):
        await auditor.goto(url)
        for source in sources:
            await expect(auditor.locator("main")).to_contain_text(f"{source} {MARKUP}")
        await expect(auditor.locator("main")).to_contain_text(re.compile(r"\\u202e001"))
        await expect(auditor.locator("#injected, main img")).to_have_count(0)
    await auditor.goto(maker.url.replace("gates", "steps").replace("check.", "answer."))
    await expect(auditor.locator(".tiles")).to_contain_text(
        re.compile(r"Model calls\s*1\s*Tokens\s*[1-9].*USD", re.S)
    )
    assert maker.faults + checker.faults + auditor.faults == []
