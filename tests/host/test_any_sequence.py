"""A stateful property test on a real host: whatever anyone does, no effect starts unapproved."""

import json
from collections import Counter, defaultdict
from contextlib import suppress
from random import Random

import pytest

from foureyes import App, FoureyesError, Money, Review, StepContext, Tiers, usd, verify
from foureyes.net import wire
from foureyes_protos import workers_pb2 as pb
from tests.support.payments import QUICK, echo

NEEDED = {"5.00": 0, "50.00": 1, "500.00": 2}
PEOPLE = ["maker", "checker1", "checker2", "checker3", "operator", "operator2", "admin"]
SKILLS = {"execute": ["probe", "plan"], "triage": ["survey"], "approve": ["review"], "apply": ["pay"]}


def workflow():
    app = App()
    probe = app.skill(role="execute", name="probe")(echo)

    @app.skill(role="execute")
    async def plan(ctx: StepContext, found: list[str]) -> Money: ...

    @app.skill(role="approve")
    async def review(ctx: StepContext, plan: Money) -> Review: ...

    @app.effect()
    async def pay(ctx: StepContext, plan: Money) -> str: ...

    flow = app.workflow("job", owner="tests")
    survey = flow.step(app.skill(role="triage", name="survey", spawns=[probe])(echo), retry=QUICK)
    planned = flow.step(plan, sees=[survey.spawned()], retry=QUICK)
    flow.review(review, subject=planned, retry=QUICK)
    flow.gate(
        "check", subject=planned, group="risk", tiers=Tiers("plan", {usd(it): n for it, n in NEEDED.items()})
    )
    flow.step(pay, retry=QUICK)
    return app


class World:
    """Everyone may vote in the group, so that only the rules on duties keep them out.

    It keeps its own account of what was accepted, and reads no record.
    """

    def __init__(self, system, random):
        self.system, self.random, self.seen = system, random, Counter()
        self.held, self.gates, self.changes, self.runs = [], [], [], []
        self.shown, self.reviewed = {}, set()
        self.approvers, self.barred = defaultdict(set), defaultdict(set)
        self.cancelled, self.paused, self.is_halted = set(), set(), False

    async def start(self):
        await self.system.publish(workflow())
        hosts = [self.system.host, await self.system.add_host()]
        self.people, self.workers = {}, {}
        for number, name in enumerate(PEOPLE):
            token = await self.system.new_key(name, {name.rstrip("123"), "checker"}, groups=["risk"])
            self.people[name] = await self.system.client(token=token, host=hosts[number % 2])
        for role, skills in SKILLS.items():
            worker = self.workers[role] = await self.system.raw_worker(role, None)
            await worker.subscribe(role)
            await worker.do(
                offer=pb.Offer(
                    agent_types=[role], skills=[pb.Skill(role=role, name=it, version=1) for it in skills]
                )
            )
            await worker.grant(1000)

    async def act(self):
        acts = {self.submit: 2, self.work: 24, self.vote: 12, self.repair: 4, self.second: 2, self.stop: 1}
        with suppress(FoureyesError):
            await self.random.choices(list(acts), list(acts.values()))[0]()

    async def submit(self):
        self.runs.append((await self.people["maker"].submit("job", "text")).run_id)
        self.barred[self.runs[-1]].add("maker")

    async def work(self):
        for worker in self.workers.values():
            await worker.do(is_idle=pb.Offer())
            self.held += [(worker, it.lease, json.loads(it.message.body)) for it in worker.deliveries]
            worker.deliveries.clear()
        if not self.held:
            return
        worker, lease, step = held = self.random.choice(self.held)
        if self.random.random() < 0.9:  # otherwise it speaks again later, with a lease that is over
            self.held.remove(held)
        if self.random.random() < 0.2:
            await worker.fail(
                lease, self.random.choice([pb.Failure.KIND_RETRYABLE, pb.Failure.KIND_PERMANENT])
            )
            return
        if (step.get("effect") or self.random.random() < 0.1) and await worker.do(start_effect=lease) == "ok":
            self.check_effect(step)
        spawns = self.random.choices(
            ["probe", "pay"], [9, 1], k=self.random.randrange(3) * (step["skill"] == "survey")
        )
        outcome = pb.Outcome(output=json.dumps(output := self.output_of(step["skill"])).encode())
        for skill in spawns:
            outcome.spawns.add(
                role="execute" if skill == "probe" else "apply", skill=skill, version=1, input=b'"x"'
            )
        reply = pb.Message(content_type=wire.OUTCOME, body=outcome.SerializeToString())
        is_heard = await worker.do(result=pb.Result(lease=lease, reply=reply)) == "ok"
        if is_heard and step["skill"] == "review" and output["decision"] == "approve":
            self.reviewed.add((step["run_id"], step["inputs"][0][1]))

    def output_of(self, skill):
        decision = self.random.choice(["approve"] * 8 + ["request_changes", "reject"])
        review = {"decision": decision, "justification": "", "required_changes": [], "citations": ["plan"]}
        plan = {"amount": self.random.choice(list(NEEDED)), "currency": "USD"}
        return {"plan": plan, "review": review}.get(skill, "text")

    def check_effect(self, step):
        run, plan = step["run_id"], step["inputs"][0][1]
        assert step["skill"] == "pay" and (run, plan) in self.reviewed
        assert run not in self.cancelled | self.paused and not self.is_halted
        gate, subject = self.shown.get(run, (None, None))
        approvers = self.approvers[gate] - self.barred[run] if subject == json.loads(plan) else set()
        needed = NEEDED[json.loads(plan)["amount"]]
        assert len(approvers) >= needed
        self.seen[f"effect of {needed}"] += 1

    async def vote(self):
        open = [it for it in await self.people["maker"].list_gates() if it.workflow == "job"]
        self.gates += open
        self.shown.update((it.run_id, (it.gate_id, it.subject)) for it in open)
        if self.gates:
            gate, who = self.random.choice(open * 20 + self.gates[-5:]), self.random.choice(PEOPLE)
            digest = self.random.choice([gate] * 9 + self.gates[-1:]).digest
            choice = self.random.choice(["approve"] * 10 + ["request_changes"] * 2 + ["reject"])
            await self.people[who].vote(gate.gate_id, choice, digest=digest, reason="r")
            if choice == "approve" and digest == gate.digest:
                self.approvers[gate.gate_id].add(who)
            elif choice == "request_changes":
                self.barred[gate.run_id].add(who)

    async def repair(self):
        operator = self.people["operator"]
        steps = [it.id for it in await operator.list_dead_letters()]
        if steps and self.random.random() < 0.5:
            await operator.redrive(self.random.choice(steps))
            self.seen["redrive"] += 1
        elif targets := steps * 5 + [it.gate_id for it in self.gates[-1:]]:
            step = self.random.choice(targets)
            self.changes.append(
                (step, await operator.override(step, self.output_of(step.split(".")[1]), reason="r"))
            )

    async def second(self):
        if self.changes:
            step, change = self.changes.pop()
            who = self.random.choice(["operator2"] * 5 + PEOPLE)
            await self.people[who].second(change, reason="r")
            assert who == "operator2" and step.split(".")[1] not in ("check", "review")
            self.barred[step.split(".")[0]].update(["operator", who])
            self.seen["override"] += 1

    async def stop(self):
        operator, run = self.people["operator"], self.random.choice(self.runs or ["none"])
        if self.is_halted or self.random.random() < 0.2:
            await (operator.unhalt if self.is_halted else operator.halt)(reason="r")
            self.is_halted = not self.is_halted
        elif self.paused:
            await operator.resume(self.paused.pop(), reason="r")
        elif self.random.random() < 0.5:
            await operator.pause(run, reason="r")
            self.paused.add(run)
        else:
            await operator.cancel(run, reason="r")
            self.cancelled.add(run)
            self.seen["cancel"] += 1


@pytest.mark.long
@pytest.mark.parametrize(
    ("seed", "acts"), [(1, 400), pytest.param(2, 3000, marks=[pytest.mark.slow, pytest.mark.timeout(480)])]
)
async def test_no_sequence_of_acts_starts_an_effect_without_its_approvals(
    system, monkeypatch, tmp_path, seed, acts
):
    monkeypatch.setattr("foureyes_host.api.services.receipts._WAIT_SECONDS", 0)
    world = World(system, Random(seed))
    await world.start()
    for _ in range(acts):
        await world.act()
    reached = {"effect of 0", "effect of 1", "effect of 2", "redrive", "override", "cancel"}
    assert len(reached & world.seen.keys()) >= (6 if acts > 1000 else 3), world.seen

    await system.add_worker(None, "audit")
    auditor = await system.client("acme/auditor")
    await auditor.export(tmp_path / "all.zip")
    assert verify(tmp_path / "all.zip", (system.witness / "witness.pub").read_text()).failures == []
    assert {(await auditor.replay(run)).difference for run in world.runs} == {None}
