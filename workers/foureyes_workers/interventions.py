"""AutoGen's intervention handlers. They run in the sender, so what they drop or replace is never stored."""

import asyncio
import warnings
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from typing import Any

from autogen_core import AgentId, DropMessage, InterventionHandler, MessageContext
from autogen_core.exceptions import MessageDroppedException

from foureyes.telemetry import logs
from foureyes_workers.spans import Spans

_log = logs.get_logger()


class Interventions:
    def __init__(self, handlers: Sequence[InterventionHandler] | None, spans: Spans) -> None:
        self._handlers = () if handlers is None else handlers
        self._spans = spans

    async def on_send(self, message: Any, context: MessageContext, recipient: AgentId) -> Any:
        return await self._apply(
            "on_send", message, lambda it: it.on_send(message, message_context=context, recipient=recipient)
        )

    async def on_response(self, reply: Any, sender: AgentId, recipient: AgentId | None) -> Any:
        return await self._apply(
            "on_response", reply, lambda it: it.on_response(reply, sender=sender, recipient=recipient)
        )

    async def on_publish(self, message: Any, context: MessageContext) -> Any:
        """Gives `DropMessage` if a handler drops it or raises. As in AutoGen, the publisher is not told."""
        try:
            return await self._apply(
                "on_publish", message, lambda it: it.on_publish(message, message_context=context)
            )
        except MessageDroppedException:
            pass
        except (asyncio.CancelledError, KeyboardInterrupt, SystemExit, GeneratorExit):
            raise
        except BaseException as error:  # such as AutoGen's `ToolException`, which is no `Exception`
            _log.error("intervention.failed", message_id=context.message_id, exc_info=error)
        return DropMessage

    async def _apply(
        self, hook: str, message: Any, ask: Callable[[InterventionHandler], Awaitable[Any]]
    ) -> Any:
        """As in AutoGen, each handler is shown the original, and the last one's answer is what goes on."""
        answer = message
        for handler in self._handlers:
            with (
                nullcontext()
                if hook == "on_response"
                else self._spans.linked("intercept", type(handler).__name__, self._spans.origin())
            ):
                answer = await ask(handler)
            if answer is DropMessage or isinstance(answer, DropMessage):
                raise MessageDroppedException
            if answer is None and message is not None:
                warnings.warn(
                    f"The intervention handler's {hook} returned None. Return the message, or DropMessage.",
                    RuntimeWarning,
                    stacklevel=2,
                )
        return answer
