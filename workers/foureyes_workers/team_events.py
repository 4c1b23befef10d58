"""The events that an AgentChat team's agents exchange, as JSON.

Their fields are declared as abstract messages, so each message is written with the name of its class. A
reader looks that name up among AgentChat's own messages and those that its program has registered.
AgentChat is slow to import, and is imported here only once one of its classes has been met.
"""

from collections.abc import Callable
from typing import Any

import orjson
from autogen_core import JSON_DATA_CONTENT_TYPE, MessageSerializer
from pydantic import BaseModel
from pydantic_core import to_json, to_jsonable_python

from foureyes.codec.exact_json import fields_of

MODULE = "autogen_agentchat.teams._group_chat._events"
_HOLDERS = ("response", "result")
_MESSAGES = ("message", "messages", "chat_message", "inner_messages")


class TeamEvent(MessageSerializer[Any]):
    def __init__(self, kind: type[BaseModel], registered: Callable[[str], type | None]) -> None:
        self.cls = kind
        self._registered = registered

    @property
    def data_content_type(self) -> str:
        return JSON_DATA_CONTENT_TYPE

    @property
    def type_name(self) -> str:
        return self.cls.__name__

    def serialize(self, message: Any) -> bytes:
        return to_json(_convert(fields_of(message), fields_of, _dump), inf_nan_mode="strings")

    def deserialize(self, payload: bytes) -> Any:
        return self.cls.model_validate(_convert(orjson.loads(payload), dict, self._load))

    def _load(self, data: dict[str, Any]) -> Any:
        from autogen_agentchat.messages import BaseMessage, MessageFactory

        name = data["class"]
        kind = MessageFactory()._message_types.get(name) or self._registered(name)
        if kind is None or not issubclass(kind, BaseMessage):
            raise ValueError(f"it holds a {name!r:.200}. Call `add_message_serializer` for that type.")
        return kind.load(data["fields"])


def _dump(message: Any) -> dict[str, Any]:
    try:
        fields = dict(message.dump())
    except UnicodeDecodeError:  # bytes that are not text, as a memory may hold
        fields = to_jsonable_python(message.model_dump(), bytes_mode="base64")
    return {"class": type(message).__name__, "fields": fields}


def _convert(fields: Any, open_holder: Callable[[Any], Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    """A copy of an event's fields, with `change` applied to each of AgentChat's messages in them."""
    copy = dict(fields)
    for name, it in fields.items():
        if name in _HOLDERS:
            copy[name] = _convert(open_holder(it), open_holder, change)
        elif name in _MESSAGES and it is not None:
            copy[name] = [change(each) for each in it] if name.endswith("s") else change(it)
    return copy
