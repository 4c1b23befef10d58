"""The workflows of long_cases.py."""

from datetime import datetime

from pydantic import BaseModel

from foureyes import App, Event, StepContext, Timer

app = App()


class Case(BaseModel):
    number: int
    due_at: datetime


@app.skill(role="execute")
async def close(ctx: StepContext, case: Case) -> int:
    return case.number


for name, wait in {
    "by-event": Event("document", str, expires="14d", remind="3d"),
    "by-timer": Timer("due", until="request.due_at"),
}.items():
    flow = app.workflow(name, owner="platform", input=Case, references={"case": "request.number"})
    flow.wait(wait)
    flow.step(close, sees=[flow.request])
