"""Publishing an app where one program holds both administrators' keys, as a dev stack does."""

from collections.abc import Sequence

from foureyes.client.client import Client
from foureyes.client.values import Change
from foureyes.errors import Conflict
from foureyes.workflow.definition import Definition

REASON = "Set up by a program that holds both administrators' keys."


async def publish_all(admin: Client, second: Client, definitions: Sequence[Definition]) -> None:
    """The first administrator takes any office that the workflows name and nobody holds."""

    async def agree(change: Change | None) -> None:
        if change:
            await second.second(change, reason=REASON)

    me, owners = (await admin.whoami()).principal, (await admin.get_rules())["owners"]
    named = {owner for it in definitions for owner in (it.owner, *it.responsible.values())}
    offices = named - {key.principal for key in await admin.list_keys()}
    await agree(await admin.set_rules({"owners": dict.fromkeys(sorted(offices), me) | owners}))
    refused = []
    for definition in definitions:
        try:
            await agree(await admin.publish_workflow(definition))
        except Conflict:  # a workflow can tighten an effect's gate only after the others that reach it have
            refused.append(definition)
    for definition in refused:
        await agree(await admin.publish_workflow(definition))
