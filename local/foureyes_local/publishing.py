"""Publishing an app where one program holds both administrators' keys, as a dev stack does."""

from collections.abc import Sequence

from foureyes.client.client import Client
from foureyes.client.values import Change
from foureyes.errors import Conflict
from foureyes.workflow.definition import Definition

REASON = "Set up by a program that holds both administrators' keys."


async def left_out(admin: Client, definitions: Sequence[Definition]) -> list[str]:
    """If these are a gateway's workflows, the published tools that are not among them."""
    if not any(it.forwards for it in definitions):
        return []
    others = {it.name for it in await admin.list_workflows()} - {it.name for it in definitions}
    return [it for it in sorted(others) if (await admin.get_workflow(it)).definition.get("forwards")]


async def publish_all(admin: Client, second: Client, definitions: Sequence[Definition]) -> None:
    """The first administrator takes any office that the workflows name and nobody holds, or a leaver did.

    That of a schedule's owner goes to a maker, since it must be able to submit.
    """

    async def agree(change: Change | None) -> None:
        if change:
            await second.second(change, reason=REASON)

    me, owners = (await admin.whoami()).principal, (await admin.get_rules())["owners"]
    leavers = {it.principal for it in await admin.list_people() if it.removed_at}
    owners = {office: holder for office, holder in owners.items() if holder not in leavers}
    named = {owner for it in definitions for owner in (it.owner, *it.responsible.values())}
    keys = await admin.list_keys()
    maker = min((it.principal for it in keys if "maker" in it.roles and not it.revoked_at), default=me)
    people = {it.principal for it in keys}
    owners = dict.fromkeys(sorted(named - people), me) | owners
    submitting = {each.owner for it in definitions for each in it.schedules} - people
    owners |= {it: maker for it in sorted(submitting) if owners.get(it, me) == me}
    await agree(await admin.set_rules({"owners": owners}))
    for tool in await left_out(admin, definitions):
        await admin.retire_workflow(tool)
    refused = []
    for definition in definitions:
        try:
            await agree(await admin.publish_workflow(definition))
        except Conflict:  # a workflow can tighten an effect's gate only after the others that reach it have
            refused.append(definition)
    for definition in refused:
        await agree(await admin.publish_workflow(definition))
