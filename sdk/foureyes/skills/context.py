"""What a skill is given: its step, its pinned texts, its tools and its role's model."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json

from foureyes.codec.exact_json import Unfaithful, check_finite
from foureyes.codec.payloads import check_size, dump, load, printable
from foureyes.errors import InvalidInput, StepFailed
from foureyes.files import File
from foureyes.outputs import Feedback
from foureyes.records import EventType
from foureyes.skills.citable import Citable
from foureyes.skills.functions import Skill, Tool
from foureyes.skills.threads import Bridge

if TYPE_CHECKING:
    from autogen_core.models import ChatCompletionClient

Output = TypeVar("Output", bound=BaseModel)
_Result = TypeVar("_Result")
Facts = Mapping[str, str | int | bool | None]


class Input(NamedTuple):
    """One of the things that a step sees."""

    source: str
    json: str
    orders: tuple[int, ...]
    """For each output in it, its place among the run's outputs. The request is 0."""


class Unresolved(NamedTuple):
    """A spawned step that failed for good, and that its join went on without."""

    step: str
    skill: str
    cause: str
    error: str
    input: Any


@dataclass(eq=False)
class Child:
    """A step that will be added to the run with this step's result."""

    index: int
    skill: Skill
    input: bytes
    sees: list[int]
    after: list[int]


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
    inputs: tuple[Input, ...]
    unresolved: tuple[tuple[str, str, str, str, str], ...] = ()
    memory: str = "{}"
    metered: bool = False
    """Whether each model call must be reserved first."""
    prompt: str = ""
    policy: str = ""
    tools: tuple[str, ...] = ()
    feedback: str | None = None
    previous: str | None = None
    decides: bool = False
    effect: bool = False
    part: int | None = None
    """In a rollback, which of the approved undos to run."""
    effect_started: bool = False
    """Whether an earlier attempt was let start the effect, and so may have applied it."""
    lookup_only: bool = False
    """Whether its run has gone on without the effect, so that only its lookup may be asked."""
    restored: bool = False
    """Whether its run came back from a backup, which may have lost such an attempt."""
    schemas: tuple[str, ...] = ()
    """For an effect, the schema that its definition pins for each input. They have the defaults."""


class Journal(Protocol):
    """How a running step writes to its run's records. All but a tool's end is committed on return."""

    async def note(self, step: Step, event_type: EventType, facts: Facts, payload: bytes) -> None:
        """Record a model or tool call. `facts` hold no business data; `payload` is JSON, and may."""

    async def start_effect(self, step: Step, *, is_found: bool = False) -> None:
        """Return only if this attempt still holds the step and may change the outside world now.

        The effect must then be called with nothing awaited in between.
        """

    async def reserve(self, step: Step, model: str, prompt_tokens: int, completion_tokens: int) -> int:
        """Return once the run's budget holds this much for a model call. Gives the hold's number."""

    def read(self, step: Step, file: File) -> AsyncIterator[bytes]: ...

    async def save(self, step: Step, name: str, data: Iterable[bytes]) -> File: ...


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

    def __init__(
        self,
        step: Step,
        tools: Sequence[Tool],
        journal: Journal,
        model: Model | None,
        parameters: Sequence[str] = (),
    ) -> None:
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
        self.tools = tuple([tool for tool in tools if tool.name in step.tools])
        self.tool_names = step.tools
        """Of all the tools that the workflow lists for this step, an agent's own among them."""
        self.feedback = Feedback.model_validate_json(step.feedback) if step.feedback else None
        """Why this step's last output was sent back, from the second round on."""
        self.previous = step.previous
        """That last output, as JSON."""
        self.inputs = step.inputs
        self.unresolved = [Unresolved(*it[:4], load(it[4])) for it in step.unresolved]
        self.memory: dict[str, Any] = load(step.memory)
        """It commits with the result, and this node's next round starts with it."""
        self._children: list[Child] = []
        self._citable = (
            Citable([it[:2] for it in step.inputs], parameters, step.policy) if step.decides else None
        )
        self._refusal: StepFailed | None = None
        """An agent's call of an unlisted tool fails the step, even if something catches the error."""
        self._bridge = Bridge()

    def sync(self, call: Coroutine[Any, Any, _Result]) -> _Result:
        """What `await` is to an `async def`, for a plain `def`: `ctx.sync(ctx.ask(Plan, order=order))`."""
        return self._bridge.wait(call)

    def spawn(
        self, skill: Skill, input: Any, *, sees: Sequence[Child] = (), after: Sequence[Child] = ()
    ) -> Child:
        """Add a step to the run, if and when this step's result commits.

        It is given `input`, then the outputs of the siblings that it `sees`. It waits for those, and `after`.
        """
        if 1 + len(sees) != len(skill.inputs) and not skill.raw:
            raise StepFailed(
                f"The skill '{skill.name}' takes {len(skill.inputs)} inputs, not {1 + len(sees)}."
            )
        edges = [self._index(it) for it in sees], [self._index(it) for it in after]
        self._children.append(Child(len(self._children), skill, _input_for(skill, input), *edges))
        return self._children[-1]

    def add_edge(self, first: Child, then: Child) -> None:
        """Make one of this step's children wait for another, and for its descendants."""
        self._children[self._index(then)].after.append(self._index(first))

    def _index(self, child: Child) -> int:
        if self._children[child.index : child.index + 1] != [child]:
            raise StepFailed("An edge joins two children that this attempt has spawned.")
        return child.index

    def stream(self, file: File) -> AsyncIterator[bytes]:
        """A file that this step was shown or has saved, in parts. Its hash is checked after the last."""
        return self._journal.read(self._step, file)

    async def read(self, file: File) -> bytes:
        return b"".join([part async for part in self.stream(file)])

    async def save(self, name: str, data: bytes | Iterable[bytes]) -> File:
        """Store a file, to be passed on in an output."""
        return await self._journal.save(self._step, name, [data] if isinstance(data, bytes) else data)

    async def reserve(self, model: str, prompt_tokens: int, completion_tokens: int) -> int | None:
        """Before a model call that does not go through `ask` or `model_client`. Its note names the `hold`."""
        if not self._step.metered:
            return None
        return await self._journal.reserve(self._step, model, prompt_tokens, completion_tokens)

    @property
    def has_model(self) -> bool:
        return self._model is not None

    async def ask(
        self, output: type[Output], /, *, check: Callable[[Output], None] | None = None, **inputs: object
    ) -> Output:
        """Have the role's model produce `output` from `inputs`, under this step's prompt and tools.

        `check` may raise `ValueError` to send an answer back for repair, as one that misses the type is.
        In a step that decides, so is a `Decision` whose citations the host would refuse.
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
        if tool not in self.tools:
            await self.note(EventType.TOOL_REFUSED, {"tool": tool.name, "reason": "not_listed"}, arguments)
            raise StepFailed(f"The skill '{self._step.skill}' does not list the tool '{tool.name}'.")
        return await self._call(tool, tool.takes.validate(arguments))

    async def _call(self, tool: Tool, checked: BaseModel) -> Any:
        """For arguments that have been through their validators, which must not run twice."""
        facts = {"tool": tool.name}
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
            body = check_size(to_json(payload, inf_nan_mode="null"), f"data of {event_type}")
            if b"null" in body:
                check_finite(payload)
        except Unfaithful as error:
            raise StepFailed(f"The data of {event_type} cannot be recorded: {error}.") from None
        except ValueError as error:
            raise StepFailed(f"The step cannot go on unrecorded. {error}") from None
        await self._journal.note(self._step, event_type, facts, body)


def _input_for(skill: Skill, input: Any) -> bytes:
    """A value of the type that the skill takes must arrive equal. Any other is left for it to read."""
    what = "spawned step's input"
    kind = next(iter(skill.takes.values()), None)
    if kind is None or not kind.includes(input):
        return dump(input, what)
    try:
        return check_size(kind.write(input), what)
    except Unfaithful as error:
        raise InvalidInput(f"The {what} cannot be written as JSON: {error}.") from None
