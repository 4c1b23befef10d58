"""The nodes at which a run waits for an event, a form, a time or another run."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from foureyes import limits
from foureyes.outputs import ChildResult
from foureyes.workflow.parts import Duration, FieldPath, Loop, Name, NodeName, Person, StaticNode, Stop
from foureyes.workflow.problems import require


class WaitNode(StaticNode):
    """A node that the host waits at, with no worker. If a step lists it, it has no place in the graph."""

    loops: tuple[Loop, ...] = ()
    stops: tuple[Stop, ...] = ()

    @property
    def sees(self) -> tuple[str, ...]:
        """The one output that it is given, if any."""
        return ()


class InputNode(WaitNode):
    """Waits for a value from outside the run."""

    output_schema: dict[str, Any] = {}  # noqa: RUF012  (pydantic copies it)
    expires: Duration | None = None
    """How long it waits."""
    remind: Duration | None = None
    """How often a reminder is recorded meanwhile."""

    @property
    def outcomes(self) -> tuple[str, ...]:
        return ("done", "expired") if self.expires else ("done",)

    def check(self) -> None:
        if self.remind and self.expires:
            require(self.remind < self.expires, "it would expire before its first reminder")


class EventNode(InputNode):
    kind: Literal["event"] = "event"
    event: Name | None = None
    """The name that it is sent under. By default, the node's."""

    @property
    def event_name(self) -> str:
        return self.event or self.name

    @property
    def caption(self) -> list[str]:
        return [f"waits for the event {self.event_name}"]


class FormNode(InputNode):
    kind: Literal["form"] = "form"
    group: Name | None = None
    person: Person | None = None
    """A principal, or `requester`."""
    prompt: str = Field(default="", max_length=limits.REASON_CHARS)
    """What they are asked."""
    shows: NodeName | None = None
    """An output that they are shown, beside the request."""

    @property
    def sees(self) -> tuple[str, ...]:
        return (self.shows,) if self.shows else ()

    @property
    def caption(self) -> list[str]:
        return [f"form for {self.group or self.person}"]

    def check(self) -> None:
        super().check()
        require(bool(self.group) != bool(self.person), "a form is for either a `group` or a `person`")
        require(not self.person or self.person.islower(), "its `person` is a principal, in lower case")


class TimerNode(WaitNode):
    kind: Literal["timer"] = "timer"
    duration: Duration | None = None
    until: FieldPath | None = None
    """A field that holds a time with its offset, a date or a duration."""

    outcomes: ClassVar = ("done",)

    @property
    def sees(self) -> tuple[str, ...]:
        return (self.until.partition(".")[0],) if self.until else ()

    @property
    def reads_to_start(self) -> tuple[str, ...]:
        return self.sees

    @property
    def lacks(self) -> str | None:
        return None if self.duration or self.until else "a `duration` or `until`"

    @property
    def caption(self) -> list[str]:
        return [f"waits until {self.until}" if self.until else f"waits for {self.duration or 'a time'}"]

    def check(self) -> None:
        require(not (self.duration and self.until), "a timer takes a `duration` or `until`, not both")


class RunNode(WaitNode):
    """Starts a run of a published workflow, and waits for it to end."""

    kind: Literal["run"] = "run"
    workflow: Name
    version: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")] | None = None
    """Publishing fills in the version that is current then. A workflow that calls itself keeps its own."""
    input: NodeName | None = None
    """The output that is the child's request."""

    outcomes: ClassVar = ("done", "failed")
    output_schema: ClassVar[dict[str, Any]] = {"properties": {name: {} for name in ChildResult.model_fields}}

    @property
    def sees(self) -> tuple[str, ...]:
        return (self.input,) if self.input else ()

    @property
    def lacks(self) -> str | None:
        return None if self.input else "an `input`"

    @property
    def caption(self) -> list[str]:
        return [f"runs {self.workflow}"]
