"""The planner's own workflow, and starting a run of it."""

from dataclasses import dataclass

from foureyes.codec import payloads
from foureyes.errors import Conflict, InvalidInput
from foureyes.records import HOST, HOST_ROLES, PLAN
from foureyes.workflow.definition import Definition
from foureyes.workflow.drafts import Brief, Draft, OfferedSkill, Usable
from foureyes.workflow.graph import Graph
from foureyes.workflow.parts import REQUEST
from foureyes.workflow.rules import Approval, Planning
from foureyes_host.commit.batch import Batch, Command, Priority
from foureyes_host.commit.wants import Wants
from foureyes_host.controls.planning.actions import obstacle
from foureyes_host.controls.planning.compile import sensitive_in, usable
from foureyes_host.runs.submit import Submit
from foureyes_host.store.live_run import LiveRun
from foureyes_host.store.tenants import load_skills

_ROUNDS = 4
_PROMPT = """\
Write a workflow that reaches the goal with the skills given, and no others.
A step runs one skill. It sees one earlier step's output, or "request", for each of the skill's inputs.
A node starts once all that it comes after are done. The first nodes come after nothing.
A gate is where people approve the one thing that it sees. A step whose skill needs a gate must come after
a gate of its own and nothing else, and must see what that gate sees.
Use as few nodes as will do, and keep the bounds within the ceilings."""


def _workflow(approval: Approval, sensitive: list[str]) -> Graph:
    checker, starter = HOST_ROLES
    draft = {
        "role": PLAN,
        "prompt": _PROMPT,
        "output_schema": Draft.model_json_schema(),
        "on_failure": "stop",
    }
    again = {"redo": "draft", "max_rounds": _ROUNDS}
    nodes = [
        {"kind": "step", "name": "draft", "skill": "draft", "sees": [REQUEST], **draft},
        {"kind": "review", "name": "check", "after": "draft", "role": checker, "skill": "check_plan"}
        | {"subject": "draft", "sees": ["draft", REQUEST], **again},
        {
            "kind": "gate",
            "name": "approval",
            "after": "check",
            "subject": "check",
            **approval.model_dump(),
            **again,
        },
        {"kind": "effect", "name": "start", "after": "approval", "role": starter, "skill": "start_plan"}
        | {"gate": "approval", "sees": ["check"]},
        {"kind": "end", "name": "approved", "after": "start", "stop_reason": "approved"},
    ]
    return Graph(Definition.from_data({"name": PLAN, "owner": HOST, "sensitive": sensitive, "nodes": nodes}))


def _shown(name: str, skill: OfferedSkill, rules: Planning) -> Usable:
    asks = "".join(
        f"\nIt asks people for {it.skill} by itself: add no node for that." for it in skill.actions
    )
    return Usable(
        name=name,
        description=skill.description + asks,
        inputs=skill.inputs,
        output=skill.output,
        needs_gate=skill.name in rules.gated,
    )


@dataclass(slots=True)
class StartPlanning(Command[LiveRun]):
    priority = Priority.WORK
    principal: str
    tenant: str
    goal: str
    input: bytes
    key: str
    sponsor: str | None

    @property
    def size(self) -> int:
        return len(self.goal) + len(self.input)

    def want(self, wants: Wants) -> None:
        wants.tenants.add(self.tenant)
        wants.keys.add((self.tenant, self.key))
        wants.is_uncached = True

    async def apply(self, batch: Batch) -> LiveRun:
        if not self.goal.strip():
            raise InvalidInput("The goal is empty. Say what is wanted.")
        rules = batch.tenants[self.tenant].rules.planning
        offered = await load_skills(batch.db, self.tenant)
        if not any(skill.role == PLAN for skill in offered):
            raise Conflict(
                "Planning needs a model. Set FOUREYES_MODEL or OPENAI_API_KEY, then restart `foureyes dev` "
                f"or run `foureyes worker --role {PLAN}`."
            )
        known = usable(offered, rules)
        obstacles = {name: cause for name, it in known.items() if (cause := obstacle(it, known, rules))}
        skills = [_shown(name, it, rules) for name, it in known.items() if name not in obstacles]
        if not skills:
            none = "No worker of this tenant has offered a skill that a plan could use."
            raise Conflict(" ".join([none, *obstacles.values()][:4]))
        request = payloads.parse(self.input, "input") if self.input else self.goal
        brief = Brief(goal=self.goal, request=request, skills=skills, ceilings=rules.ceilings)
        body = payloads.dump({**brief.model_dump(mode="json"), "request": request}, "input")
        if (earlier := batch.keyed.get((self.tenant, self.key))) and earlier[1]:
            asked = payloads.load(earlier[1])
            if isinstance(asked, dict) and (asked.get("goal"), asked.get("request")) == (self.goal, request):
                body = earlier[1]  # the catalogue may have changed since
        submit = Submit(self.principal, self.tenant, PLAN, body, self.key, sponsor=self.sponsor)
        if earlier:
            return submit.same_as(*earlier)
        return await submit.start_own(batch, _workflow(rules.approval, sensitive_in(known)))
