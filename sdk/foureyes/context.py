"""What a skill is given: its step, its pinned texts, its tools and its role's model."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json

from foureyes.errors import StepFailed
from foureyes.outputs import Feedback
from foureyes.payloads import check_size, printable
from foureyes.records import EventType
from foureyes.skills import Tool

if TYPE_CHECKING:
    from autogen_core.models import ChatCompletionClient

Output = TypeVar("Output", bound=BaseModel)
Facts = Mapping[str, str | int | bool | None]


class Step(BaseModel):
    """The message that the host publishes on a stage topic. Payloads in it are JSON text."""

    model_config = ConfigDict(frozen=True)

    id: str
    tenant: str
    run_id: str
    workflow: str
    round: int
    attempt: int
    skill: str
    version: int
    inputs: tuple[str, ...]
    sources: tuple[str, ...] = ()
    """The node that each input came from."""
    prompt: str = ""
    policy: str = ""
    tools: tuple[str, ...] = ()
    feedback: str | None = None
    previous: str | None = None
    effect: bool = False
    effect_started: bool = False
    """Whether an earlier attempt was let start the effect, and so may have applied it."""


class Journal(Protocol):
    """How a running step writes to its run's records. Each call returns once it is committed."""

    async def note(self, step: Step, event_type: EventType, facts: Facts, payload: bytes) -> None:
        """Record a model or tool call. `facts` hold no business data; `payload` is JSON, and may."""

    async def start_effect(self, step: Step) -> None:
        """Return only if this attempt still holds the step and may change the outside world now."""


class Model(Protocol):
    """A role's language model."""

    async def ask(
        self,
        ctx: "StepContext",
        output: type[Output],
        inputs: Mapping[str, object],
        check: Callable[[Output], None] | None,
    ) -> Output: ...

    def client_for(self, ctx: "StepContext") -> "ChatCompletionClient": ...


class StepContext:
    """The first argument of every skill, effect and tool."""

    def __init__(self, step: Step, tools: Sequence[Tool], journal: Journal, model: Model | None) -> None:
        self._step = step
        self._journal = journal
        self._model = model
        self.tenant = step.tenant
        self.run_id = step.run_id
        self.round = step.round
        self.attempt = step.attempt
        self.idempotency_key = step.id
        """The same for every attempt at this step, and for no other step."""
        self.prompt = step.prompt
        self.policy = step.policy
        self.tools = tuple(tool for tool in tools if tool.name in step.tools)
        self.feedback = Feedback.model_validate_json(step.feedback) if step.feedback else None
        """Why this step's last output was sent back, from the second round on."""
        self.previous = step.previous
        """That last output, as JSON."""

    @property
    def has_model(self) -> bool:
        return self._model is not None

    async def ask(
        self, output: type[Output], /, *, check: Callable[[Output], None] | None = None, **inputs: object
    ) -> Output:
        """Have the role's model produce `output` from `inputs`, under this step's prompt and tools.

        `check` may raise `ValueError` to send an answer back for repair, as one that misses the type is.
        """
        return await self._needed_model.ask(self, output, inputs, check)

    @cached_property
    def model_client(self) -> "ChatCompletionClient":
        """The role's model as an AutoGen client, for an `AssistantAgent`. Each call on it is recorded."""
        return self._needed_model.client_for(self)

    @property
    def _needed_model(self) -> Model:
        if self._model is None:
            raise StepFailed(
                f"The skill '{self._step.skill}' needs a model. Set FOUREYES_MODEL or OPENAI_API_KEY "
                "for its worker, or call `script` in local mode, then redrive the step."
            )
        return self._model

    async def call(self, tool: Tool, /, **arguments: object) -> Any:
        """Run one of this step's tools, with a record of its start and of its end."""
        facts = {"tool": tool.name}
        if tool not in self.tools:
            await self.note(EventType.TOOL_REFUSED, facts, arguments)
            raise StepFailed(f"The skill '{self._step.skill}' does not list the tool '{tool.name}'.")
        checked = tool.arguments.model_validate(arguments)
        await self.note(EventType.TOOL_STARTED, facts, checked)
        try:
            result = await tool.function(self, **dict(checked))
        except Exception as error:
            failed = {**facts, "error": type(error).__name__}
            await self.note(EventType.TOOL_FINISHED, failed, {"error": printable(str(error))})
            raise
        await self.note(EventType.TOOL_FINISHED, facts, result)
        return result

    async def note(self, event_type: EventType, facts: Facts, payload: object) -> None:
        """Record a model or tool call that did not go through `ask` or `call`."""
        try:
            body = check_size(to_json(payload), f"data of {event_type}")
        except ValueError as error:
            raise StepFailed(f"The step cannot go on unrecorded. {error}") from None
        await self._journal.note(self._step, event_type, facts, body)
