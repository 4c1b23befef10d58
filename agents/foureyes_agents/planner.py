"""The planning agent. It only drafts: the host checks each draft, and sends back one that breaks a rule."""

from foureyes.records import PLAN
from foureyes.skills.context import StepContext
from foureyes.workflow.app import App
from foureyes.workflow.drafts import Brief, Draft

app = App()


@app.skill(role=PLAN)
async def draft(ctx: StepContext, brief: Brief) -> Draft:
    """Drafts a workflow for a goal."""
    return await ctx.ask(Draft, **dict(brief))
