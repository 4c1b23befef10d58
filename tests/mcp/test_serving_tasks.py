"""A slow approval as a task, on each revision."""

import asyncio
from typing import Literal

import mcp_types as types
import pytest
from mcp.client.extension import ClientExtension, ResultClaim

from foureyes import Refused
from tests.mcp.served import CURRENT, PREVIOUS, READ, RENT, REVISIONS, TASKS, WRITE, Served, answer, text_of
from tests.support.system import until


@pytest.fixture
def host_settings():
    return {"lease_seconds": 600}


@pytest.fixture
async def served(system):
    async with Served(system) as running:
        yield running


async def start(client, name="pay", arguments=RENT):
    if client.revision == CURRENT:
        return (await client.call(name, arguments))["taskId"]
    return (await client.call(name, arguments, task={}))["task"]["taskId"]


class Task(types.Result):
    result_type: Literal["task"]
    task_id: str
    status: str
    ttl_ms: int | None


class Polled(types.Result):
    status: str
    result: types.CallToolResult | None = None


class GetTask(types.GetTaskRequest):
    name_param = "taskId"


async def test_the_official_client_follows_a_task_through_its_extension_hooks(served):
    async def resolve(task, context):
        request = GetTask(params=types.GetTaskRequestParams(task_id=task.task_id))
        assert (await context.session.send_request(request, Polled)).status == task.status == "working"
        assert (await served.decide()).run_id == task.task_id
        ended = await context.session.send_request(request, Polled)
        assert ended.status == "completed"
        return ended.result

    class Tasks(ClientExtension):
        identifier = TASKS

        def claims(self):
            return [ResultClaim(result_type="task", model=Task, resolve=resolve)]

    async with served.official(CURRENT, extensions=[Tasks()]) as client:
        assert text_of(await client.call_tool(WRITE["name"], {"path": "a"})) == "Written."
        assert (await client.call_tool("echo", {"request": 1})).structured_content["output"] == 1
    assert served.writes == [{"path": "a"}]


async def test_a_client_that_has_not_declared_tasks_gets_none_and_no_elicitation(served):
    plain, able = await served.raw(), await served.raw(tasks=True)
    plain._capabilities = {"elicitation": {"form": {}}}
    task_id = await start(able)
    assert (await plain.call("pay", RENT))["resultType"] == "complete"
    for method in ("tasks/get", "tasks/update", "tasks/cancel"):
        reply = await plain.post(method, taskId=task_id)
        assert (reply.status_code, reply.json()["error"]["code"]) == (400, -32021)
    accepted = {"check": {"action": "accept", "content": {"choice": "approve"}}}
    assert await able.result("tasks/update", taskId=task_id, inputResponses=accepted) == {
        "resultType": "complete"
    }
    assert (await able.result("tasks/get", taskId=task_id))["status"] == "working" and served.paid == []


async def test_on_the_previous_revision_a_client_asks_for_a_task_and_waits_for_its_result(served):
    client = await served.raw(PREVIOUS)
    able = {name for name, it in (await client.tools()).items() if "execution" in it}
    assert able == {"echo", "pay", WRITE["name"]}
    assert (await client.error("tools/call", name=READ["name"], task={}))["code"] == -32601
    assert "is missing" in (await client.error("tools/call", name="pay", arguments={}, task={}))["message"]

    created = types.CreateTaskResult.model_validate(await client.call(WRITE["name"], {}, task={"ttl": 1}))
    task_id = created.task.task_id
    assert (created.task.status, created.task.ttl) == ("working", None)
    result, _ = await asyncio.gather(client.result("tasks/result", taskId=task_id), served.decide())
    assert result.items() >= answer("Written.").items()
    assert result["_meta"]["io.modelcontextprotocol/related-task"] == {"taskId": task_id}
    assert (
        types.GetTaskResult.model_validate(await client.result("tasks/get", taskId=task_id)).status
        == "completed"
    )
    assert await start(client, WRITE["name"], {}) == task_id
    assert (await client.error("tasks/cancel", taskId=task_id))["code"] == -32602


@pytest.mark.long
@pytest.mark.parametrize(("revision", "status"), [(CURRENT, "completed"), (PREVIOUS, "failed")])
async def test_a_rejected_write_has_the_status_that_its_revision_gives_a_tools_error(
    served, revision, status
):
    client = await served.raw(revision, tasks=True)
    task_id = await start(client, WRITE["name"], {})
    await served.decide("reject", "No.")
    task = await client.result("tasks/get", taskId=task_id)
    result = task.get("result") or await client.result("tasks/result", taskId=task_id)
    assert task["status"] == status and result["isError"] and '"No."' in text_of(result)


@pytest.mark.long
@pytest.mark.parametrize("revision", REVISIONS)
async def test_only_its_requester_sees_or_cancels_a_task_and_that_closes_its_gate(served, system, revision):
    client, other = [await served.raw(revision, it, tasks=True) for it in ("acme/maker", "acme/maker2")]
    task_id = await start(client)
    for who, id in [(other, task_id), (client, "unknown"), (client, 7)]:
        for method in ("tasks/get", "tasks/cancel"):
            assert "result" not in (await who.post(method, taskId=id)).json()
    assert (await client.error("tasks/get", taskId="unknown"))["code"] == -32602
    await client.result("tasks/cancel", taskId=task_id)
    assert (await client.result("tasks/get", taskId=task_id))["status"] == "cancelled"
    assert await (await system.client("acme/checker")).list_gates() == []
    assert [it.principal for it in await system.events(task_id, "run.cancelled")] == ["acme/maker"]


async def test_a_requester_can_cancel_no_other_run_and_none_whose_effect_has_started(served, system):
    new, old = await served.raw(CURRENT, tasks=True), await served.raw(PREVIOUS)
    served.on_pay = (may_end := asyncio.Event()).wait
    task_id = await start(new)
    with pytest.raises(Refused, match="Only its requester"):
        await (await system.client("acme/maker2")).withdraw(task_id, reason="Not mine.")
    deciding = asyncio.create_task(served.decide())
    await until(lambda: served.paid)
    await new.result("tasks/cancel", taskId=task_id)
    assert "has started" in (await old.error("tasks/cancel", taskId=task_id))["message"]
    may_end.set()
    assert (await deciding).stop_reason == "completed"

    usual = await (await system.client("acme/maker")).submit("pay", RENT)
    assert "only an operator" in (await new.error("tasks/cancel", taskId=usual.run_id))["message"]
    assert (await usual.wait()).state == "waiting"
