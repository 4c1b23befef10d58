"""People are told, before they vote, that the deployed code cannot finish a run."""

import re
from datetime import date
from decimal import Decimal
from typing import Annotated, NotRequired

import pytest
from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    PlainSerializer,
    TypeAdapter,
    computed_field,
    create_model,
)
from typing_extensions import TypedDict

from foureyes import App, Money, Sensitive, StepContext, usd
from foureyes.workflow import fit
from tests.support.payments import gate_of, settled, vote
from tests.support.refunds import Refund, Renamed, refunds, waiting_refund, warned
from tests.support.system import until
from tests.support.wires import Wires, wire


async def is_served(system, skill):
    operator = await system.client("acme/operator")

    async def is_listed():
        return any(skill in it.skills for it in await operator.list_workers())

    await until(is_listed)


async def test_a_run_and_its_gate_follow_each_redeploy_of_its_effect(system):
    run, checker = await waiting_refund(system), await system.client("acme/checker")

    async def assert_told(warning):
        assert await warned(system, run, warning) == (warning,)
        assert [it.warnings for it in (await gate_of(system, run), *await checker.inbox())] == [
            (warning,)
        ] * 2

    missing = "No connected worker has apply/pay@1, which the step 'pay' needs."
    await assert_told(missing)
    async with system.worker(refunds(version=2), "apply"):
        await assert_told(f"{missing} Workers have apply/pay@2.")
    async with system.worker(refunds(Renamed), "apply"):
        [warning] = await warned(system, run, "The deployed apply/pay@1 no longer fits the step 'pay'")
        assert "'pct'" in warning or "percent" in warning
        await assert_told(warning)
    async with system.worker(refunds(), "apply"):
        await is_served(system, "apply/pay@1")
        assert (await checker.get_run(run.run_id)).warnings == (await gate_of(system, run)).warnings == ()
        await vote(system, "acme/checker", await gate_of(system, run))
        assert (await checker.result(run.run_id)).stop_reason == "completed"
    assert (await checker.get_run(run.run_id)).warnings == (), "a finished run needs no worker"


async def test_a_rollback_is_warned_of_an_undo_that_has_changed(system):
    run, operator = await waiting_refund(system), await system.client("acme/operator")
    async with system.worker(refunds(), "apply"):
        await vote(system, "acme/checker", await gate_of(system, run))
        await settled(system, run)
        rollback = await operator.roll_back(run.run_id, reason="A mistake.")
        await is_served(system, "apply/pay-undo@1")
        assert (await gate_of(system, rollback)).warnings == ()
    await system.add_worker(refunds(Renamed), "apply")
    await warned(system, rollback, "The deployed apply/pay-undo@1 no longer fits")


async def test_a_later_step_is_warned_of_a_field_that_it_needs_or_no_longer_gives(system):
    class Share(BaseModel):
        share: int

    def app(taken, given):
        made = App()

        @made.skill(role="execute")
        async def propose(ctx: StepContext, order: str) -> Refund:
            return Refund(pct=5)

        @made.skill(role="apply")
        async def notify(ctx: StepContext, refund: taken) -> given: ...

        flow = made.workflow("refund", owner="tests")
        flow.gate("check", subject=(plan := flow.step(propose)), group="risk")
        flow.step(notify, sees=[plan])
        return made

    run = await waiting_refund(system, app(Refund, Refund))
    async with system.worker(app(Share, Refund), "apply"):
        await warned(system, run, "it requires 'share', which 'propose' does not give")
    async with system.worker(app(Refund, Share), "apply"):
        await warned(system, run, "its result has no 'pct'")


async def test_a_warning_shows_nothing_of_a_masked_field(system):
    before = create_model("Plan", owed=Annotated[dict[str, int], Sensitive])
    run = await waiting_refund(system, refunds(before, before(owed={"Ann Lee": 5})))
    await system.add_worker(refunds(create_model("Plan", owed=dict[str, str])), "apply")
    [warning] = await warned(system, run, "no longer fits")
    assert "Ann" not in warning


async def test_a_worker_that_gives_no_schemas_connects_and_causes_no_warning(system):
    run = await waiting_refund(system)
    await system.raw_worker("apply", "pay")
    await is_served(system, "apply/pay@1")
    assert (await gate_of(system, run)).warnings == ()


class Options(TypedDict):
    note: NotRequired[str]


class Line(BaseModel):
    amount: Money
    properties: dict[str, int] = {}


class Awkward(BaseModel):
    dry_run: bool = Field(False, serialization_alias="dryRun")
    hexed: Annotated[int, PlainSerializer(hex, return_type=str), BeforeValidator(lambda it: int(str(it), 0))]
    rate: Decimal
    due: date | None
    lines: list[Line]
    options: Options
    parent: "Awkward | None" = None

    @computed_field
    def count(self) -> int:
        return len(self.lines)


def objection(before, value, after):
    written = TypeAdapter(before)
    reader = fit.Reader(fit.advertised(TypeAdapter(after)), written.json_schema(mode="serialization"))
    return reader.objection(written.dump_python(value, mode="json", by_alias=True))


async def test_a_type_that_has_not_changed_fits_however_awkward(system):
    inner = Awkward(hexed=255, rate="1.5", due=None, lines=[Line(amount=usd(5))], options={})
    run = await waiting_refund(system, app := refunds(Awkward, inner.model_copy(update={"parent": inner})))
    await system.add_worker(app, "apply")
    await is_served(system, "apply/pay@1")
    gate = await gate_of(system, run)
    assert (gate.subject["hexed"], gate.warnings) == ("0xff", ())


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"pct": float}, None),
        ({"pct": (int, Field(description="Reworded."))}, None),
        ({"percent": (int, 100)}, "pct|percent"),
        ({"pct": int, "dry_run": (bool, True)}, "dry_run"),
        ({"pct": str}, "pct"),
        ({"pct": (int, Field(le=2))}, "pct"),
        ({"pct": (int, Field(alias="share"))}, "pct|share"),
    ],
)
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_change_that_would_misread_the_plan_is_named(fields, cause, is_nested):
    before, value, after = Refund, Refund(pct=5), create_model("Refund", **fields)
    if is_nested:
        before, value, after = dict[str, list[before]], {"a": [value]}, dict[str, list[after]]
    found = objection(before, value, after)
    assert re.search(cause, found) if cause else found is None


@pytest.mark.parametrize(("default", "fits"), [(False, True), (True, False)])
def test_a_field_that_a_request_left_out_must_keep_its_default(default, fits):
    pinned = create_model("Order", dry_run=(bool, False)).model_json_schema()
    taken = fit.advertised(TypeAdapter(create_model("Order", dry_run=(bool, default))))
    assert (fit.Reader(taken, pinned).objection({}) is None) == fits


@pytest.mark.parametrize(
    "taken",
    [
        {"properties": 5},
        {"properties": {"a": 5}, "required": 5},
        {"anyOf": {"a": 1}, "items": [1], "$defs": []},
        {"$ref": "#/nowhere"},
        {"$ref": 5, fit.SERIALIZED: 5},
        {"properties": {"pct": {"pattern": "("}}},
    ],
)
def test_a_workers_malformed_schema_gives_no_verdict_and_no_error(taken):
    assert fit.Reader(taken, Refund.model_json_schema()).objection({"pct": 5}) is None


async def test_an_action_is_warned_of_an_effect_that_no_longer_reads_its_arguments(system):
    wires, checker = Wires(), await system.client("acme/checker")
    wires.code = lambda ctx: ctx.act(wires.pay, wire(500))
    await system.deploy(wires.app, without=["apply"])
    await (run := await (await system.client("acme/maker")).submit("wires", "Pay.")).wait()
    await warned(system, run, "No connected worker has apply/pay@1, which the step 'pay' needs.")
    changed = App()

    @changed.effect()
    async def pay(ctx: StepContext, plan: create_model("Narrower", to=str)) -> str:
        return "paid"

    await system.add_worker(changed, "apply")
    warnings = await warned(system, run, "The deployed apply/pay@1 no longer fits the step 'pay'")
    assert "amount" in warnings[0] and [it.warnings for it in await checker.inbox()] == [warnings]
