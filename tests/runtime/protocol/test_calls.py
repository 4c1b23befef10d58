"""Calls: their replies, their errors and cancelling them."""

import asyncio
from dataclasses import dataclass

import pytest
from autogen_core import (
    AgentId,
    CancellationToken,
)

from tests.runtime.agents import (
    ECHO,
    Hold,
    Say,
    Scripted,
    numbers,
    raising,
    serve,
    texts,
)
from tests.runtime.protocol.cases import OutOfStock, not_stock
from tests.support.system import until


@dataclass
class Total:
    count: int


async def test_a_call_gets_its_reply_and_the_callee_sees_its_caller(runtime):
    async def forward(agent, message, context):
        return Say((await agent.send_message(message, ECHO)).text + "!")

    seen, outer = await serve(runtime), await serve(runtime, "front", forward)
    assert await runtime.send_message(Say("hi"), AgentId("front", "k")) == Say("hi!")
    assert (outer[0].context.sender, seen[0].context.sender) == (None, AgentId("front", "k"))
    assert (seen[0].context.is_rpc, seen[0].context.topic_id) == (True, None)


@pytest.mark.long
async def test_calls_nest_deeper_than_a_runtime_has_room_for_handlers(runtime):
    async def descend(agent, message, context):
        depth = int(message.text)
        return await agent.send_message(Say(str(depth - 1)), agent.id) if depth else Say("bottom")

    await serve(runtime, handle=descend)
    assert await runtime.send_message(Say("70"), ECHO) == Say("bottom")


async def test_one_agent_handles_many_calls_at_once(runtime):
    await serve(runtime, handle=(hold := Hold()))
    calls = asyncio.gather(*(runtime.send_message(Say(text), ECHO) for text in numbers(20)))
    await until(lambda: len(hold.tokens) == 20)
    hold.release.set()
    assert texts(await calls) == numbers(20)


async def test_the_error_of_a_callee_reaches_its_caller_and_is_not_retried(runtime, kind):
    seen = await serve(runtime, handle=raising(OutOfStock("no pears")))
    with pytest.raises(Exception if kind == "stock" else OutOfStock, match=r"^no pears$"):
        await runtime.send_message(Say("pears"), ECHO)
    assert len(seen) == 1


@not_stock
async def test_a_callee_that_cancels_itself_cancels_the_call(runtime):
    seen = await serve(runtime, handle=raising(asyncio.CancelledError()))
    with pytest.raises(asyncio.CancelledError):
        await runtime.send_message(Say("hi"), ECHO)
    assert len(seen) == 1


async def test_r6_a_call_to_an_unknown_type_is_an_error(runtime):
    await serve(runtime)
    with pytest.raises(Exception, match="Recipient not found"):
        await runtime.send_message(Say("hi"), AgentId("nobody", "default"))


@not_stock
async def test_r6_a_factory_that_raises_fails_the_call_and_is_tried_again_for_the_next(runtime):
    errors = [OutOfStock("no parts")]

    def make():
        if errors:
            raise errors.pop()
        return Scripted()

    await Scripted.register(runtime, "echo", make)
    with pytest.raises(OutOfStock, match="no parts"):
        await runtime.send_message(Say("hi"), ECHO)
    assert await runtime.send_message(Say("hi"), ECHO) == Say("hi")


@not_stock
@pytest.mark.parametrize("reply", [None, "", 0, False, 1.5, [1, "a"], {"a": None}, Total(3)], ids=repr)
async def test_r6_none_and_plain_values_are_replies(runtime, reply):
    async def answer(agent, message, context):
        return reply

    await serve(runtime, handle=answer)
    given = await runtime.send_message(Say("hi"), ECHO)
    assert (given, type(given)) == (reply, type(reply))


@not_stock
async def test_r7_an_error_with_no_message_is_an_error(runtime):
    await serve(runtime, handle=raising(TimeoutError()))
    with pytest.raises(TimeoutError):
        await runtime.send_message(Say("hi"), ECHO)


@not_stock
async def test_r12_a_call_keeps_its_message_id(runtime):
    seen = await serve(runtime)
    for message_id in ("mine", None, None):
        await runtime.send_message(Say("hi"), ECHO, message_id=message_id)
    ids = [it.context.message_id for it in seen]
    assert (ids[0], len(set(ids))) == ("mine", 3)


@not_stock
async def test_r12_cancelling_a_token_ends_the_call_and_those_that_it_made(runtime, settle):
    async def forward(agent, message, context):
        return await agent.send_message(message, ECHO, cancellation_token=context.cancellation_token)

    await serve(runtime, "front", forward)
    await serve(runtime, handle=(hold := Hold()))
    token = CancellationToken()
    call = asyncio.ensure_future(
        runtime.send_message(Say("hi"), AgentId("front", "default"), cancellation_token=token)
    )
    await until(lambda: hold.tokens)
    token.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await until(hold.tokens[0].is_cancelled)
    await settle()
    assert len(hold.tokens) == 1


@not_stock
async def test_r12_a_token_that_is_cancelled_already_ends_the_call(runtime, settle):
    await serve(runtime, handle=Hold())
    token = CancellationToken()
    token.cancel()
    with pytest.raises(asyncio.CancelledError):
        await runtime.send_message(Say("hi"), ECHO, cancellation_token=token)
    await settle()
