"""People, leavers and open proposals. A principal may have a slash, so it is never a part of a path."""

from foureyes import Client
from foureyes.client.people import Person, Removal, WorkerKey
from foureyes.client.values import Change, Gate, Run
from foureyes_api.operation import Name, Reason, operation
from foureyes_api.replies import Page


class Leaver(Reason):
    principal: Name


@operation("GET", "/people")
async def list_people(client: Client) -> Page[Person]:
    """Those who have a key or have signed in, and those who were removed."""
    return Page(await client.list_people())


@operation("GET", "/people/removal")
async def preview_removal(client: Client, principal: Name) -> Removal:
    """What removing this person would end, and leave vacant. It changes nothing."""
    return await client.preview_removal(principal)


@operation("POST", "/people/removal", is_urgent=True)
async def remove_person(client: Client, body: Leaver) -> Removal:
    """End a leaver's keys, signing keys and sign-in. With no `tenant`, in each of yours that knows them."""
    return await client.remove_person(body.principal, reason=body.reason)


@operation("POST", "/people/reinstatement", status=201)
async def reinstate_person(client: Client, body: Leaver) -> Change:
    """Propose to let a leaver back. A second administrator votes at the reply's gate."""
    return await client.reinstate_person(body.principal, reason=body.reason)


@operation("GET", "/worker-keys")
async def list_worker_keys(client: Client) -> Page[WorkerKey]:
    """The workers' keys that serve the tenant or are on offer to it, with the tenants that share each."""
    return Page(await client.list_worker_keys())


@operation("GET", "/proposals")
async def list_proposals(client: Client) -> Page[Gate]:
    """The open changes, overrides and settlements that the caller may see or has proposed."""
    return Page(await client.list_proposals())


@operation("POST", "/proposals/{run_id}/withdraw")
async def withdraw_proposal(client: Client, run_id: str, body: Reason) -> Run:
    """Take back the caller's own proposal. It is a conflict if that has been applied."""
    return await client.withdraw(run_id, reason=body.reason)
