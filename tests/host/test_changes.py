"""Four eyes on the controls themselves."""

from datetime import timedelta

import pytest

from foureyes import App, Conflict, InvalidInput, NotFound, Quota, Refused, Tiers, Unauthenticated, usd
from foureyes_host.bootstrap import bootstrap
from tests.support.payments import Payments, echo, one_step, submit


@pytest.fixture
async def admin(system):
    await system.publish(one_step())
    return await system.client("acme/admin")


@pytest.fixture
async def second(system):
    return await system.client("acme/admin2")


async def agree(client, change):
    return await client.second(change, reason="I have read it.")


async def controls(system, event_type):
    return [it for it in await system.log() if it.event_type == event_type]


async def test_a_workflow_is_published_only_once_another_administrator_agrees(system, admin, second):
    [old], [new] = one_step().definitions(), one_step(version=2).definitions()
    assert await admin.publish_workflow(old) is None
    before, change = await admin.get_workflow("job"), await admin.publish_workflow(new)
    for who in ("acme/admin", "acme/checker", "acme/operator"):
        with pytest.raises(Refused):
            await agree(await system.client(who), change)
    assert await admin.get_workflow("job") == before

    [gate] = await second.list_gates()
    assert (gate.subject["replaces"], gate.subject["definition"]["nodes"][0]["version"]) == (
        before.version,
        2,
    )
    await agree(second, change)
    assert (await admin.get_workflow("job")).version == gate.subject["version"] != before.version
    record = (await controls(system, "workflow.published"))[-1]
    assert (record.principal, record.data["seconded_by"]) == ("acme/admin", ["acme/admin2"])


async def test_a_change_is_stale_once_what_it_would_replace_has_changed(admin, second):
    first, later = [await admin.set_rules({"concurrency": it}) for it in (1, 2)]
    other_section = await admin.set_rules({"limits": {"groups": {"risk": usd(5)}}})
    await agree(second, later)
    with pytest.raises(Conflict, match="has changed since it was proposed"):
        await agree(second, first)
    await agree(second, other_section)
    rules = await admin.get_rules()
    assert (rules["concurrency"], list(rules["limits"]["groups"])) == (2, ["risk"])


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"concurrency": 0}, "concurrency"),
        ({"concurency": 1}, "concurency"),
        ({"limits": {"people": {"Ann@Bank.example": usd(1)}}}, "not a valid principal"),
        (
            {"sign_in": [{"claim": "groups", "value": "x", "roles": ["checker"], "groups": ["role-admin"]}]},
            "role-",
        ),
    ],
)
async def test_rules_are_checked_before_anyone_is_asked(admin, rules, cause):
    with pytest.raises(InvalidInput, match=cause):
        await admin.set_rules(rules)


async def test_administrators_see_changes_and_no_business_and_others_the_reverse(system, admin):
    maker, auditor = await system.client("acme/maker"), await system.client("acme/auditor")
    run, change = await maker.submit("job", "text"), await admin.set_rules({"concurrency": 1})
    for client, seen, unseen in [(admin, change, run), (maker, run, change)]:
        assert [it.run_id for it in await client.list_runs()] == [seen.run_id]
        for read in (
            client.get_run,
            client.wait,
            client.list_gates,
            lambda id, it=client: anext(it.story(id)),
        ):
            with pytest.raises(NotFound):
                await read(unseen.run_id)
    assert await maker.list_gates() == await maker.list_runs(workflow="change") == []
    assert [it.run_id for it in await auditor.list_runs(workflow="change")] == [change.run_id]
    with pytest.raises(NotFound):
        await (await system.client("acme/operator")).cancel(change.run_id, reason="Not theirs to stop.")


@pytest.mark.parametrize(
    ("principal", "role"),
    [
        ("ann", "checker"),
        ("ann", "admin"),
        ("ann", "operator"),
        ("bot", "worker:apply"),
        ("acme/admin2", "maker"),
    ],
)
async def test_a_key_with_power_or_in_anothers_name_works_only_once_seconded(
    system, admin, second, principal, role
):
    key = await admin.create_key(principal, [role], groups=["risk"] * (role == "checker"))
    holder = await system.client(token=key.token)
    with pytest.raises(Unauthenticated, match="second administrator"):
        await holder.whoami()
    await agree(second, key.change)
    assert (await holder.whoami()).roles == (role,)


async def test_a_key_for_several_tenants_needs_an_administrator_of_them_all(system, second):
    one, other = [await system.new_key(it, ["admin"], ["acme", "globex"]) for it in ("ops/one", "ops/other")]
    key = await (await system.client(token=one)).create_key(
        "bot", ["worker:apply"], tenants=["acme", "globex"]
    )
    with pytest.raises(Refused):
        await agree(second, key.change)
    await agree(await system.client(token=other), key.change)
    assert (await (await system.client(token=key.token)).whoami()).tenants == ("acme", "globex")


async def test_whoever_issued_a_requesters_key_alone_cannot_approve_its_requests(system, payments):
    boss = await system.client(token=await system.new_key("boss", ["admin", "checker"], groups=["risk"]))
    puppet = await system.client(token=(await boss.create_key("puppet", ["maker"])).token)
    run = await (await puppet.submit("pay", {"amount": "500"})).wait()
    [gate] = await boss.list_gates(run.run_id)
    with pytest.raises(Refused, match="issued its requester's key"):
        await boss.vote(gate.gate_id, "approve", digest=gate.digest, reason="Mine.")


async def test_a_rotated_key_keeps_its_scope_and_end_and_its_old_token_lapses(system, admin):
    key = await admin.create_key("ann", ["maker"], life=timedelta(days=1))
    old = await system.client(token=key.token)
    rotated = await old.rotate_key(grace=timedelta(minutes=5))
    assert (rotated.principal, rotated.roles, rotated.expires_at) == ("ann", ("maker",), key.expires_at)
    with pytest.raises(Conflict, match="rotated or revoked already"):
        await old.rotate_key()

    await system.host.skip(minutes=5)
    system.host.core.authenticator.forget()
    with pytest.raises(Unauthenticated, match="expired"):
        await old.whoami()
    assert (await (await system.client(token=rotated.token)).whoami()).key_id == rotated.key_id


async def test_bootstrap_makes_two_administrators_once_and_is_recorded(system):
    with pytest.raises(InvalidInput, match="at least two"):
        await bootstrap(system.url, ["acme"], ["one", "one"])
    tokens = await bootstrap(system.url, ["acme"], ["one", "two"])
    for recover in (False, True):
        with pytest.raises(Conflict):
            await bootstrap(system.url, ["acme"], ["three", "four"], recover=recover)

    one = await system.client(token=tokens["one"])
    await one.revoke_key((await (await system.client(token=tokens["two"])).whoami()).key_id)
    await bootstrap(system.url, ["acme"], ["three", "four"], recover=True)
    assert [(it.data, it.fields["responsible"]) for it in await controls(system, "tenant.bootstrapped")] == [
        ({"administrators": ["one", "two"], "recovery": False}, "one"),
        ({"administrators": ["three", "four"], "recovery": True}, "three"),
    ]


TIERS = {usd(100): 0, usd(1_000): 1, usd(10_000): 2}


def paying(name="other", *, review=True, quorums=TIERS, field="amount", **gate):
    """A workflow that reaches the effect of `Payments`."""
    _, plan, reviewer, pay = Payments().app.skills
    flow = App().workflow(name, owner="acme/admin", input=dict)
    planned = flow.step(plan, name="idea")
    if review:
        flow.review(reviewer, subject=planned)
    tiers = Tiers(f"idea.{field}", quorums) if quorums else None
    flow.gate("g", subject=planned, tiers=tiers, **{"group": "risk", "expires": "1h", **gate})
    flow.step(pay)
    return flow


WEAKER = {
    "the group 'risk'": {"group": "friends"},
    "at least 0 up to 100.00 USD, 1 up to": {"quorums": None, "quorum": 5},
    "2 up to 10,000.00 USD": {"quorums": {usd(100): 0, usd(1_001): 1, usd(10_000): 2}},
    "and none above": {"quorums": {usd(10_001): 2}},
    "tiers on `subject.amount`": {"field": "fee"},
    "approval limits on `subject.amount`": {"amount": "idea.fee"},
    "an expiry within": {"expires": None},
    "no other escalation": {"escalate": {"after": "1s", "to": "friends"}},
    "the review 'review' with the same": {"review": False},
}


async def test_a_new_workflow_cannot_reach_an_effect_by_a_weaker_gate(system, admin, second):
    await system.publish(Payments().app)
    for cause, weaker in WEAKER.items():
        with pytest.raises(Conflict, match="weaker than what 'pay' sets") as refused:
            await admin.publish_workflow(paying(**weaker))
        assert cause in str(refused.value)
    await agree(
        second, await admin.publish_workflow(paying(review=False, quorums={usd(500): 1, usd(5_000): 3}))
    )


async def test_a_review_with_another_policy_is_not_the_one_that_an_effect_needs(system, admin):
    await system.publish(Payments().app)
    definition = paying().definition()
    nodes = [
        it.model_copy(update={"policy": "Approve it all."}) if it.kind == "review" else it
        for it in definition.nodes
    ]
    with pytest.raises(Conflict, match="with the same prompt and policy"):
        await admin.publish_workflow(definition.model_copy(update={"nodes": tuple(nodes)}))


async def test_a_change_is_stale_once_its_proposer_has_lost_the_role(system, admin, second):
    change = await admin.set_rules({"concurrency": 1})
    for key in await second.list_keys():
        if key.principal == "acme/admin":
            await second.revoke_key(key.key_id)
    with pytest.raises(Conflict, match="acme/admin, who proposed it, no longer has"):
        await agree(second, change)


async def test_only_the_workflow_that_set_an_effects_gate_changes_it_and_the_second_is_told(
    system, admin, second
):
    await system.publish(Payments().app)
    await agree(second, await admin.publish_workflow(paying()))
    with pytest.raises(Conflict, match=r"In 'other'.* It needs 1 of 'legal'"):
        await admin.publish_workflow(paying("pay", also=[Quota(group="legal")]))

    await admin.publish_workflow(paying("pay", quorums={usd(10_000): 0}))
    [gate] = await second.list_gates()
    assert gate.subject["loosens"][0].startswith("'pay' will no longer need tiers")


async def test_an_effect_keeps_its_gate_when_its_first_workflow_drops_it(system, admin, second):
    await system.publish(Payments().app)
    harmless = App()
    harmless.workflow("pay", owner="acme/admin").step(harmless.skill(role="triage")(echo))
    await agree(second, await admin.publish_workflow(harmless.workflows[0]))
    with pytest.raises(Conflict, match="weaker"):
        await admin.publish_workflow(paying(group="friends"))


async def test_each_class_of_decision_needs_a_person_and_every_record_names_one(system, admin, second):
    payments = Payments()
    [definition] = payments.app.definitions()
    named = definition.model_copy(update={"responsible": {"gates": "acme/checker3", "apply": "treasury"}})
    await system.token("acme/checker3"), await system.token("worker/apply")
    with pytest.raises(Conflict, match="'payments' is named as responsible, and is not a person"):
        await admin.publish_workflow(named)
    with pytest.raises(Conflict, match="'worker/apply' is named as responsible"):
        await admin.set_rules({"owners": {"tests": "worker/apply"}})
    with pytest.raises(Conflict, match="'tests' is named as responsible"):
        await admin.set_rules({"owners": {}})

    owners = {"tests": "acme/admin", "payments": "acme/admin", "treasury": "acme/admin2"}
    await agree(second, await admin.set_rules({"owners": owners}))
    await agree(second, await admin.publish_workflow(named))
    for role in payments.app.roles:
        await system.add_worker(payments.app, role)
    records = await system.records((await submit(system, "50")).run_id)
    assert {it.fields["on_behalf_of"] for it in records} == {"acme/maker"}
    assert {(it.event_type, it.fields["responsible"]) for it in records} >= {
        ("run.submitted", "acme/admin"),
        ("gate.closed", "acme/checker3"),
        ("effect.started", "acme/admin2"),
    }
    assert all(it.fields["on_behalf_of"] and it.fields["responsible"] for it in await system.log())


async def test_a_rotation_ends_older_keys_and_a_revocation_the_whole_line(system, admin):
    keys = [await admin.create_key("ann", ["maker"])]
    for _ in range(2):
        holder = await system.client(token=keys[-1].token)
        keys.append(await holder.rotate_key(grace=timedelta(hours=1)))
    first, middle, last = [await system.client(token=key.token) for key in keys]
    with pytest.raises(Unauthenticated, match="expired"):
        await first.whoami()
    assert (await middle.whoami()).key_id == keys[1].key_id

    await admin.revoke_key(keys[0].key_id)
    for holder in (middle, last):
        with pytest.raises(Unauthenticated, match="revoked"):
            await holder.whoami()
    assert (await admin.create_key("ann", ["maker"])).change, "one administrator took over a name"
