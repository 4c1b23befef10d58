"""Messages on the wire: JSON or protobuf, and never pickle."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from autogen_core import (
    JSON_DATA_CONTENT_TYPE,
    MessageSerializer,
    UnknownPayload,
    _routed_agent,
    try_get_known_serializers_for_type,
)
from autogen_core._serialization import DataclassJsonMessageSerializer, PydanticJsonMessageSerializer
from pydantic import BaseModel

from foureyes import limits
from foureyes.client.values import Request
from foureyes.codec import payloads, untyped
from foureyes.codec.exact_json import fields_of
from foureyes.codec.typed import ValueType, of_class
from foureyes.errors import InvalidInput, StepFailed
from foureyes.net import wire
from foureyes_protos import workers_pb2
from foureyes_workers import team_events

_PLAIN = (str, int, float, bool, list, dict)
_AUTOGENS = (DataclassJsonMessageSerializer, PydanticJsonMessageSerializer)


class _Checked(MessageSerializer[Any]):
    """Stands in for AutoGen's two JSON serializers, which lose aliases, dates and nested dataclasses."""

    def __init__(self, kind: type, typed: ValueType) -> None:
        self.cls = kind
        self._typed = typed

    @property
    def data_content_type(self) -> str:
        return JSON_DATA_CONTENT_TYPE

    @property
    def type_name(self) -> str:
        return self.cls.__name__

    def deserialize(self, payload: bytes) -> Any:
        return self._typed.read(payload)

    def serialize(self, message: Any) -> bytes:
        if self.cls is Request:  # its input is read as the type that its workflow declares
            return untyped.write(fields_of(message))
        return self._typed.write(message, "message")


def _serializers_for(kind: type) -> list[MessageSerializer[Any]]:
    is_json = kind in _PLAIN or dataclasses.is_dataclass(kind) or issubclass(kind, BaseModel)
    if is_json and (typed := of_class(kind)):
        return [_Checked(kind, typed)]
    return try_get_known_serializers_for_type(kind)


def _for_handler(kind: type) -> list[MessageSerializer[Any]]:
    try:
        return try_get_known_serializers_for_type(kind)
    except ValueError:
        return _serializers_for(kind)


# `RoutedAgent.register` refuses a dataclass that nests or has a union, without asking the runtime.
vars(_routed_agent)["try_get_known_serializers_for_type"] = _for_handler


class Codec:
    def __init__(self) -> None:
        self._by_name: dict[tuple[str, str], MessageSerializer[Any]] = {}
        for kind in _PLAIN:
            self.add(_serializers_for(kind))

    def add(self, serializers: MessageSerializer[Any] | Sequence[MessageSerializer[Any]]) -> None:
        for each in serializers if isinstance(serializers, Sequence) else [serializers]:
            if type(each) in _AUTOGENS:
                [each] = self._own(vars(each)["cls"])
            self._by_name[each.type_name, each.data_content_type] = each
            self._by_name[each.type_name, ""] = each

    def _own(self, kind: type) -> list[MessageSerializer[Any]]:
        if kind.__module__ == team_events.MODULE:
            return [team_events.TeamEvent(kind, self._class_named)]
        return _serializers_for(kind)

    def _class_named(self, name: str) -> type | None:
        return getattr(self._by_name.get((name, "")), "cls", None)

    def knows(self, message: workers_pb2.Message) -> bool:
        return (message.type_name, message.content_type) in self._by_name

    def encode(self, value: Any, what: str) -> workers_pb2.Message:
        if isinstance(value, UnknownPayload):
            name, content_type, body = value.type_name, value.data_content_type, value.payload
        else:
            serializer = self._serializer(type(value))
            name, content_type = serializer.type_name, serializer.data_content_type
            try:
                body = serializer.serialize(value)
            except (TypeError, ValueError) as error:
                raise InvalidInput(f"The {what}, a {name}, cannot be serialized: {error}") from None
        limit = limits.RESULT_BYTES if content_type == wire.OUTCOME else limits.PAYLOAD_BYTES
        return workers_pb2.Message(
            type_name=name, content_type=content_type, body=payloads.check_size(body, what, limit)
        )

    def _serializer(self, kind: type) -> MessageSerializer[Any]:
        """A type that this runtime sends needs no registering, as on `SingleThreadedAgentRuntime`."""
        name = getattr(getattr(kind, "DESCRIPTOR", None), "full_name", kind.__name__)
        named = self._by_name.get((name, ""))
        if named and getattr(named, "cls", kind) is kind:  # AutoGen's own say which class they are for
            return named
        try:
            own = self._own(kind)
        except ValueError:
            own = []
        if not own:
            raise InvalidInput(
                f"A {name} cannot be sent. Use a dataclass of JSON values, a pydantic model or a protobuf "
                "message, or call `add_message_serializer`."
            )
        if named is None:
            self.add(own)
        return own[0]

    def decode(self, message: workers_pb2.Message) -> Any:
        name = message.type_name
        if message.content_type == wire.UNREADABLE:
            raise StepFailed(name)
        if (serializer := self._by_name.get((name, message.content_type))) is None:
            raise StepFailed(
                f"This runtime cannot decode the type '{name}'. Call `add_message_serializer` for it."
            )
        try:
            return serializer.deserialize(message.body)
        except Exception as error:
            raise StepFailed(f"The message is not a valid '{name}': {error}") from None
