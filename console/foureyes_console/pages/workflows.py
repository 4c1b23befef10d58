"""Workflows, their versions and who answers for them."""

from starlette.responses import Response

from foureyes.errors import NotFound
from foureyes.workflow.definition import Definition
from foureyes_console.differences import as_text, brief, differences
from foureyes_console.drawing import draw
from foureyes_console.visit import Visit, page


@page("/workflows")
async def listed(visit: Visit) -> Response:
    return visit.show("workflows", workflows=await visit.client.list_workflows(), is_starting=False)


@page("/workflows/{workflow}")
async def show(visit: Visit) -> Response:
    """The current version unless `version` names one, beside the one before it unless `against` does."""
    versions = await visit.client.list_versions(visit.part("workflow"))
    ids = [it.version for it in versions]
    if not {visit.text("version"), visit.text("against")} <= {"", *ids}:
        raise NotFound("The workflow has no such version.")
    place = ids.index(visit.text("version") or ids[0])
    shown = versions[place]
    other = next((it for it in versions if it.version == visit.text("against")), None)
    other = other or next(iter(versions[place + 1 :]), None)
    return visit.show(
        "workflow",
        shown=shown,
        versions=versions,
        other=other,
        differences=differences(brief(other.definition), brief(shown.definition)) if other else [],
        drawing=draw(Definition.from_data(shown.definition)),
        text=as_text(brief(shown.definition)),
    )
