"""What a worker is told of a step, and its way back to the run's records."""

from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from pydantic import BaseModel, ConfigDict

from foureyes.files import File
from foureyes.records import EventType, Record

Facts = Mapping[str, str | int | bool | None]


class Input(NamedTuple):
    """One of the things that a step sees."""

    source: str
    json: str
    orders: tuple[int, ...]
    """For each output in it, its place among the run's outputs. The request is 0."""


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
    mcp: dict[str, dict[str, Any]] = {}
    """The pinned definition of each MCP tool that it calls, or may ask for as an action."""
    actions: dict[str, str] = {}
    """For each effect that it may ask for, the name of that action's node."""
    waits: tuple[str, ...] = ()
    """The names of the nodes that it may wait for."""
    resumes: bool = False
    """Whether earlier attempts have left records."""
    is_drill: bool = False
    """Set by the test kit, to have the step cut off after each of its calls."""
    clock_offset: float = 0
    """The seconds by which the test kit has moved the clock on."""
    feedback: str | None = None
    previous: str | None = None
    decides: bool = False
    effect: bool = False
    part: int | None = None
    """In a rollback, which of the approved undos to run."""
    gate: str | None = None
    key: str | None = None
    """For an effect whose approval is signed, the id of its gate, and its idempotency key."""
    effect_started: bool = False
    """Whether an earlier attempt was let start the effect, and so may have applied it."""
    lookup_only: bool = False
    """Whether the effect has been given up on, so that only its lookup may be asked."""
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

    async def check_approval(self, step: Step, *, has_lookup: bool) -> None:
        """Where the worker has a trust file, raises `Unproven` unless signatures show that it may run."""

    async def reserve(self, step: Step, model: str, prompt_tokens: int, completion_tokens: int) -> int:
        """Return once the run's budget holds this much for a model call. Gives the hold's number."""

    def history(self, step: Step) -> AsyncIterator[Record]:
        """What its earlier attempts have recorded."""

    def read(self, step: Step, file: File) -> AsyncIterator[bytes]: ...

    async def save(self, step: Step, name: str, data: Iterable[bytes]) -> File: ...
