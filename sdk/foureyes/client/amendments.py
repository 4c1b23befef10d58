"""What the host made of an amendment. It judges what kind of change that is, and the gate's records say."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from foureyes.records import EventType

if TYPE_CHECKING:
    from foureyes.client.client import Client


@dataclass(frozen=True, slots=True)
class Amendment:
    """What became of an approval that changed its plan."""

    outcome: str
    """lowered or unchanged, which are approvals; or edited, which someone else must approve."""
    digest: str
    """Of the plan as it was amended."""
    is_approved: bool
    """Whether the gate has passed with that plan."""
    is_closed: bool
    """Whether the gate has closed, in any way."""


async def last_amendment(client: "Client", gate_id: str, digest: str) -> Amendment:
    """The caller's, of the plan that had this digest."""
    me = (await client.whoami()).principal
    records = (await client.get_step(gate_id)).records
    *_, vote = (it.data for it in records if it.event_type == EventType.VOTE_CAST and it.principal == me)
    outcome = "edited" if vote["choice"] == "edit" else "unchanged" if vote["digest"] == digest else "lowered"
    closed = [it.data for it in records if it.event_type == EventType.GATE_CLOSED]
    is_approved = any((it["outcome"], it["digest"]) == ("approved", vote["digest"]) for it in closed)
    return Amendment(outcome, vote["digest"], is_approved, bool(closed))
