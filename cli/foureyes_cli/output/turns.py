"""A turn of an agent's conversation, for `terminal.outline`."""

from typing import Any

from foureyes.client.values import Turn


def as_outline(turn: Turn, gate_id: str | None = None) -> Any:
    """What a model wrote is always a value, so it cannot pass for a label. `gate_id` is being decided."""
    if turn.kind == "restart":
        return "That attempt failed, and the next asked afresh."
    if turn.kind == "said":
        facts = {"agent": turn.name, "said": turn.content}
    elif gate_id and turn.gate_id == gate_id:
        facts = {"action": turn.name, "outcome": "to be decided at this gate"}
    else:
        facts = {
            turn.kind: turn.name or "(unknown)",
            "arguments": turn.content,
            "changed by": ", ".join(turn.amended_by) or None,
            "changed to": turn.amended,
            "gate": turn.gate_id,
            "outcome": turn.outcome,
            "because": turn.detail if turn.outcome != "applied" else None,
            "approved by": ", ".join(turn.approvers) if turn.effect_id and turn.approvers else None,
            "result": turn.result,
        }
    if turn.is_altered or turn.is_partial:
        facts["left out"] = "what was altered" if turn.is_altered else "what is erased, missing or too large"
    return {name: it for name, it in facts.items() if it is not None}
