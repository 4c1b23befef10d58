"""Starting a run from a form."""

from starlette.responses import Response

from foureyes import limits
from foureyes.errors import FoureyesError
from foureyes.ids import new_id
from foureyes_console.request_form import Field, fields_of, read_request
from foureyes_console.site import FORM_BYTES
from foureyes_console.visit import Visit, action, page


@page("/start")
async def choose(visit: Visit) -> Response:
    return visit.show("workflows", workflows=await visit.client.list_workflows(), is_starting=True)


@page("/start/{workflow}")
async def form(visit: Visit) -> Response:
    return visit.show("start", fields=await _fields(visit), key=new_id())


@action("/start/{workflow}/submit", most_bytes=limits.FILE_BYTES + FORM_BYTES)
async def submit(visit: Visit) -> Response:
    """The form has a key of its own, so sending it twice starts one run."""
    fields, key = await _fields(visit), visit.text("key")
    references = [it for it in visit.text("references").split("\n") if it.strip()]
    try:
        request = await read_request(visit, fields)
        run = await visit.client.submit(visit.part("workflow"), request, key=key, references=references)
    except FoureyesError as error:
        return visit.show("start", error, fields=fields, key=key if error.retryable else new_id())
    return visit.go(visit.url("runs", run.run_id))


async def _fields(visit: Visit) -> list[Field]:
    return fields_of((await visit.client.get_workflow(visit.part("workflow"))).definition["input_schema"])
