"""An agent or a team while it serves a step: held to the step's tools, with all that it does on record."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any, Self

from autogen_agentchat.base import ChatAgent, TaskResult, Team
from autogen_agentchat.messages import BaseAgentEvent, BaseChatMessage
from autogen_core import CancellationToken

from foureyes.errors import StepFailed
from foureyes.skills.context import StepContext
from foureyes_agents.agentchat.parts import assistants, own_tools
from foureyes_agents.agentchat.toolbox import Toolbox, model_failure
from foureyes_agents.agentchat.transcript import Transcript
from foureyes_agents.models.recording import keep_out_of_logs, unlogged
from foureyes_agents.models.scope import ScopedClient

Stream = AsyncGenerator[BaseAgentEvent | BaseChatMessage | TaskResult, None]


class _Token(CancellationToken):
    def link_future(self, future: asyncio.Future[Any]) -> asyncio.Future[Any]:
        """`McpWorkbench` links a coroutine, which would make `cancel` raise."""
        return super().link_future(future) if asyncio.isfuture(future) else future


class Conversation:
    def __init__(self, runner: ChatAgent | Team, ctx: StepContext) -> None:
        self._assistants = assistants(runner)
        self._ctx = ctx
        self._transcript = Transcript(ctx)
        self._toolboxes: list[Toolbox] = []

    async def __aenter__(self) -> Self:
        ctx = self._ctx
        for assistant in self._assistants:
            client = assistant._model_client
            is_used = any(isinstance(it, Toolbox) for it in assistant._workbench)
            if is_used or (isinstance(client, ScopedClient) and client._ctx is not ctx):
                raise StepFailed(f"'{assistant.name}' has served another step. Make it inside `build`.")
        placed = {name for it in self._assistants for name in own_tools(it)}
        given = [it for it in ctx._offered if it.name not in placed]
        for assistant in self._assistants:
            if not isinstance(assistant._model_client, ScopedClient):
                assistant._model_client = ScopedClient(assistant._model_client, ctx)
            self._toolboxes.append(toolbox := Toolbox(assistant, given, ctx, self._transcript))
            toolbox.give_to(assistant)
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.shield(asyncio.gather(*(it.workbenches.close() for it in self._toolboxes)))

    async def follow(self, start: Callable[[CancellationToken], Stream]) -> BaseChatMessage:
        """Give the last message, once all that led to it is on record."""
        keep_out_of_logs()
        token = _Token()
        # In a task of its own, since a team that is cancelled plays on to its end unless its token is first.
        with unlogged():
            task = asyncio.create_task(self._last_message(start(token), token))
        try:
            last = await asyncio.shield(task)
        except asyncio.CancelledError:
            token.cancel()
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            raise
        except RuntimeError as error:
            raise self._ctx._refusal or model_failure(self._ctx) or error from None
        if last is None:
            raise StepFailed("The agent or team ended without a message.")
        return last

    async def _last_message(self, stream: Stream, token: CancellationToken) -> BaseChatMessage | None:
        last = None
        async with aclosing(stream):
            try:
                async for item in stream:
                    if not isinstance(item, TaskResult):
                        await self._transcript.add(item)
                        last = item if isinstance(item, BaseChatMessage) else last
            except BaseException:
                token.cancel()  # or closing a team's stream would wait for the team to finish
                raise
        return last
