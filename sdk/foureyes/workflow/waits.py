"""The four things that a run can wait for, beside a gate."""

from datetime import date, datetime, timedelta
from typing import Any, Protocol, runtime_checkable

from pydantic_core import to_jsonable_python

from foureyes.errors import InvalidInput
from foureyes.outputs import ChildResult
from foureyes.skills.waits import Result, Wait
from foureyes.workflow.definition import Definition
from foureyes.workflow.parts import read_duration


@runtime_checkable
class _Workflow(Protocol):
    name: str

    def definition(self) -> Definition: ...


def _with_units(**durations: object) -> dict[str, object]:
    for name, it in durations.items():
        if isinstance(it, int | float):  # pydantic would take it for seconds
            raise InvalidInput(f'`{name}` needs a unit, as in "{it}d" or "{it}h".')
    return durations


class _Input(Wait[Result]):
    def __init__(self, name: str, type: type[Result], **fields: Any) -> None:
        super().__init__(name, type)
        self._fields = {**fields, "output_schema": self._result.json_schema()}


class Event(_Input[Result]):
    """A value of this type, which someone sends to the run under this name."""

    def __init__(
        self,
        name: str,
        type: type[Result],
        *,
        expires: str | timedelta | None = None,
        remind: str | timedelta | None = None,
    ) -> None:
        super().__init__(name, type, event=name, **_with_units(expires=expires, remind=remind))

    def _node(self, source: str | None) -> dict[str, Any]:
        return {"kind": "event", **self._fields}


class Form(_Input[Result]):
    """A value of this type, asked of a `group` or of a `person`, who is a principal or "requester"."""

    def __init__(
        self,
        name: str,
        type: type[Result],
        *,
        group: str | None = None,
        person: str | None = None,
        prompt: str = "",
        expires: str | timedelta | None = None,
        remind: str | timedelta | None = None,
    ) -> None:
        super().__init__(
            name,
            type,
            group=group,
            person=person,
            prompt=prompt,
            **_with_units(expires=expires, remind=remind),
        )

    def _node(self, source: str | None) -> dict[str, Any]:
        return {"kind": "form", **self._fields, "shows": source}


class Timer(Wait[None]):
    """A `duration`, or the time in a field such as "plan.pay_at". A skill may give the time instead."""

    def __init__(
        self, name: str, duration: str | timedelta | None = None, *, until: str | None = None
    ) -> None:
        super().__init__(name, None)
        self._fields = {**_with_units(duration=duration), "until": until}

    def _given(self, value: Any) -> Any:
        value = read_duration(value)
        is_clear = value.tzinfo if isinstance(value, datetime) else isinstance(value, date | timedelta)
        if not (is_clear or (value is None and self._fields["duration"])):
            raise ValueError("it takes a duration, a date, or a `datetime` that has a time zone")
        return to_jsonable_python(value)

    def _node(self, source: str | None) -> dict[str, Any]:
        return {"kind": "timer", **self._fields}


class ChildRun(Wait[ChildResult[Result]]):
    """A run of another workflow, by default at the version that is current when this one is published.

    A skill that waits for it gets that run's output as the type `output`.
    """

    def __init__(
        self,
        workflow: _Workflow | Definition | str,
        *,
        output: type[Result] | None = None,
        name: str | None = None,
        version: str | None = None,
    ) -> None:
        if not isinstance(workflow, _Workflow | Definition | str):
            raise InvalidInput("A ChildRun takes a workflow, or the name of one.")
        called = workflow if isinstance(workflow, str) else workflow.name
        super().__init__(name or called, ChildResult.__class_getitem__(output or Any))
        self._fields = {"workflow": called, "version": version}

    def _node(self, source: str | None) -> dict[str, Any]:
        return {"kind": "run", **self._fields, "input": source}
