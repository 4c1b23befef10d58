"""Workflows that wait, branch, undo and may be amended, with hostile text wherever text can go."""

from datetime import date, datetime, time
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from foureyes import ChildRun, Event, File, Form, Money, Retry, Sensitive, Tiers, usd
from foureyes_local.publishing import publish_all
from tests.cases.office import PAPER, PAUSE, TIERS, Claim, Skills, workflow
from tests.support.console import soup

HOSTILE = '"></textarea><img src=x onerror=alert(1)><b id=injected>\u202e\x1b[2J\t' + "w" * 120


class Address(BaseModel):
    street: str
    floor: int | None = Field(default=None, ge=0)


class Item(BaseModel):
    what: str
    price: Money


class Statement(BaseModel):
    account: str = Field(description=HOSTILE)
    count: int
    loss: Money
    is_known: bool
    channel: Literal["shop", HOSTILE]
    seen_on: date
    called_at: datetime
    items: list[Item]
    witness: str | None
    address: Address | None = None
    extra: dict[str, int] = {}
    opens: time | None = None
    rate: Decimal | None = None
    receipt: File | None = None
    share: float = 0.5
    signs: list[Literal["pin", "card"]] = []


class Secret(BaseModel):
    amount: Money = usd(500)
    holder: Annotated[str, Sensitive] = "Ann Lee"
    note: str = "Write to ann@example.com"
    ref: str = "a"


def flows(skills):
    asking = workflow("asking", sensitive=["case"])
    asked = asking.wait(Form("statement", Statement, group="risk", prompt=f"Why? {HOSTILE}", expires="3d"))
    asking.end("answered")
    asking.end("unanswered", after=asked.on("expired"))

    refund = workflow("refund")
    plan = refund.step(skills.draft, name="plan")
    refund.review(skills.judge, subject=plan)
    options = {"may_lower": ["plan.amount"], "expires": "2d", "undo_on_failure": True}
    gate = refund.gate("check", subject=plan, group="risk", tiers=Tiers("plan.amount", TIERS), **options)
    refund.step(skills.pay)
    refund.step(skills.book, same_approval=True)
    refund.step(skills.blind, same_approval=True, retry=Retry(attempts=1))
    refund.end("refunded")
    refund.step(skills.notify, after=gate.on("rejected", "expired"), sees=[plan], needs_approval=False)
    refund.end("declined")

    waiting = workflow("waiting")
    paper = waiting.wait(PAPER)
    waiting.wait(PAUSE)
    waiting.wait(ChildRun(refund), sees=waiting.request)
    waiting.end("settled")
    waiting.end("silent", after=paper.on("expired"))

    agent = workflow("agent")
    agent.step(skills.clerk)

    secret = workflow("secret", input=Secret, references={})
    secret.gate("check", subject=secret.request, group="risk", quorum=2, may_lower=["request.amount"])

    counting = workflow("counting")
    counting.wait(Event("counts", list[int]))

    sampled = workflow("sampled")
    sampled.gate(
        "check", subject=sampled.request, group="risk", tiers=Tiers("request.amount", TIERS), spot_check=1
    )
    return [asking, refund, waiting, agent, secret, counting, sampled]


class Cases:
    def __init__(self, system):
        self.system, self.skills = system, Skills()

    async def deploy(self, *names):
        system = self.system
        await system.deploy(self.skills.app)
        await system.set_rules({"owners": {"tests": "acme/admin"}})
        admins = [await system.client(f"acme/{it}") for it in ("admin", "admin2")]
        await publish_all(*admins, [it.definition() for it in flows(self.skills) if it.name in names])
        self.maker = await system.client("acme/maker")

    async def start(self, name, request=None, **claim):
        """Gives its page, once it is at rest."""
        self.run = await self.maker.submit(name, request or Claim(**{"payee": HOSTILE} | claim))
        await self.run.wait()
        return f"/t/acme/runs/{self.run.run_id}"

    async def gate(self):
        await self.run.wait()
        [gate] = await self.maker.list_gates(self.run.run_id)
        return gate

    async def gate_page(self):
        return f"/t/acme/gates/{(await self.gate()).gate_id}"


def as_shown(response, action):
    """What a browser would send of that form, with nothing typed."""
    form, sent = soup(response).select_one(f"form[action$='{action}']"), {}
    for it in form.select("input[name]:not([type=file]), textarea, select"):
        if it.name == "select":
            sent[it["name"]] = [each["value"] for each in it.select("[selected]")] or [""]
        elif it.get("type") != "checkbox" or it.has_attr("checked"):
            sent.setdefault(it["name"], []).append(it.text if it.name == "textarea" else it["value"])
    return form["action"], sent


def id_of(response, title):
    """The name of the input whose label begins so."""
    labels = (it for it in soup(response).select("label") if it.text.strip().startswith(title))
    return next(labels).select_one("[name]")["name"]


def is_inert(response):
    page = soup(response)
    return not page.select("#injected, main img") and "\u202e" not in "".join(
        it for it in page.main.strings if it.parent.name != "textarea"
    )


async def every_page_is_inert(person, page):
    shown = await person.get(page)
    steps = [await person.get(it["href"]) for it in soup(shown).select("#step-list td:first-child a")]
    return all(it.status_code == 200 and is_inert(it) for it in (shown, *steps))
