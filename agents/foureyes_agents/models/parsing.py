"""Turns a model's JSON into a typed value, or into a complaint that the model can act on."""

import re
from contextlib import suppress
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from foureyes.codec import payloads
from foureyes.codec.typed import ValueType, of_class
from foureyes.skills.callables import faults_of
from foureyes_agents.models.recording import clipped, storable

Parsed = TypeVar("Parsed", bound=BaseModel)

_NUL = re.compile(r"(?<!\\)(?:\\\\)*\\u0000")


def parse(kind: type[Parsed] | ValueType, text: str) -> Parsed:
    """Raises `ValueError` unless the text is JSON of that type, and fit to be stored."""
    typed = kind if isinstance(kind, ValueType) else of_class(kind)
    assert typed is not None
    parsed: Parsed = typed.read(bare(text))
    return parsed


def parse_decision(kind: type[Parsed], text: str) -> Parsed:
    """Its citations may come as one list, or as the two that its schema asked for."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):  # `parse` says what is wrong
        fields = payloads.parse(bare(text).encode(), "answer")
        cited = [it for group in fields["citations"].values() for it in [*group]]
        text = payloads.as_text({**fields, "citations": cited})
    return parse(kind, text)


def bare(text: str) -> str:
    """Without the fence that models like to put round JSON."""
    if storable(text) != text or _NUL.search(text):
        raise ValueError("it holds a NUL or a lone surrogate")
    text = text.strip()
    return text[3:-3].removeprefix("json") if text.startswith("```") and text.endswith("```") else text


def complaint(error: Exception) -> str:
    text = str(error) or type(error).__name__
    if isinstance(error, ValidationError):
        text = faults_of(error)
    return storable(clipped(text, 1_000))
