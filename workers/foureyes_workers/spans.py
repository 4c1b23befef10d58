"""The spans that `SingleThreadedAgentRuntime` makes for a message, without the message itself."""

from contextlib import AbstractContextManager, nullcontext

from autogen_core import Agent, AgentId, MessageContext, TopicId
from autogen_core._telemetry import (
    EnvelopeMetadata,
    MessageRuntimeTracingConfig,
    TraceHelper,
    get_telemetry_envelope_metadata,
)
from autogen_core._telemetry._tracing_config import MessagingOperation
from opentelemetry.trace import NoOpTracerProvider, TracerProvider

_NO_SPAN = nullcontext()


class Spans:
    """An `origin` is the `traceparent` of a message's `create` span, to which its other spans are linked."""

    def __init__(self, provider: TracerProvider | None) -> None:
        self._helper = TraceHelper(provider, MessageRuntimeTracingConfig("DurableRuntime"))
        self._is_off = isinstance(self._helper.tracer_provider, NoOpTracerProvider)

    def create(self, target: AgentId | TopicId, message: object) -> AbstractContextManager[object]:
        if self._is_off:
            return _NO_SPAN
        return self._helper.trace_block(
            "create", target, None, extraAttributes={"message_type": type(message).__name__}
        )

    def origin(self) -> str:
        """Of the message that is being created."""
        return "" if self._is_off else get_telemetry_envelope_metadata().traceparent or ""

    def linked(
        self,
        operation: MessagingOperation,
        target: AgentId | TopicId | str | None,
        origin: str,
        attributes: dict[str, str] | None = None,
    ) -> AbstractContextManager[object]:
        if self._is_off:
            return _NO_SPAN
        link = EnvelopeMetadata(traceparent=origin) if origin else None
        return self._helper.trace_block(operation, target, link, attributes=attributes)

    def process(self, agent: Agent, context: MessageContext, origin: str) -> AbstractContextManager[object]:
        if self._is_off:
            return _NO_SPAN
        attributes = {
            "messaging.message.id": context.message_id,
            "recipient_agent_type": agent.id.type,
            "recipient_agent_class": type(agent).__name__,
        }
        if context.sender:
            attributes["sender_agent_type"] = context.sender.type
        return self.linked("process", agent.id, origin, attributes)
