"""A catalogue that is short enough for a small model to plan with."""

from foureyes import App, StepContext

app = App()


@app.skill(role="execute")
async def find_order(ctx: StepContext, text: str) -> str:
    """Finds the order that a text is about."""
    return "order 7"


@app.effect()
async def refund(ctx: StepContext, order: str) -> str:
    """Refunds an order."""
    return "refunded"
