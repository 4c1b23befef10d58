"""Which model a role uses, read from the environment."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from foureyes.codec import payloads
from foureyes.errors import InvalidInput

OPENAI_ADDRESS = "https://api.openai.com/v1"
DEFAULT_NAME = "gpt-6-luna"
DEFAULT_TIMEOUT = 60.0
ENTRA_ID = "entra-id"
"""In place of a key: get tokens from Microsoft Entra ID."""
LIMIT_NAMES = ("max_completion_tokens", "max_tokens", "max_output_tokens")
_SETTING_FOR = dict.fromkeys(LIMIT_NAMES, "MAX_TOKENS") | {"reasoning_effort": "REASONING_EFFORT"}
_NOT_PARAMETERS = {
    *_SETTING_FOR,
    "model",
    "messages",
    "input",
    "tools",
    "tool_choice",
    "response_format",
    "stream",
    "n",
}


@dataclass(frozen=True)
class ModelSettings:
    name: str
    base_url: str
    api_key: str | None = field(repr=False)
    timeout: float
    max_tokens: int | None
    reasoning_effort: str | None
    parameters: Mapping[str, Any]


def read_settings(role: str, environment: Mapping[str, str]) -> ModelSettings | None:
    """The role's settings, or `None` if it has no model. Half a configuration is `InvalidInput`."""
    # Compose passes a variable that is unset on its own side as an empty one.
    values = {name: value.strip() for name, value in environment.items() if value.strip()}
    own = f"FOUREYES_{re.sub('[^A-Z0-9]', '_', role.upper())}_MODEL"
    models = (own, "FOUREYES_MODEL")
    levels = (*models, "OPENAI")

    name_from = _first(values, models, "")
    address_from = _first(values, levels, "_BASE_URL")
    configured_by = name_from or address_from or _first(values, levels, "_API_KEY")
    if configured_by is None:
        return None

    address = _address(values, levels)
    if address_from and not _is_http(address):
        raise InvalidInput(
            f"{address_from} must be an http or https address, such as http://127.0.0.1:8000/v1."
        )
    # A key belongs to the address that its own level resolves to, and goes nowhere else.
    same_address = tuple(level for at, level in enumerate(levels) if _address(values, levels[at:]) == address)
    key_from = _first(values, same_address, "_API_KEY")
    if key_from and not re.fullmatch("[!-~]+", values[key_from]):
        raise InvalidInput(f"{key_from} holds a space or another character that no key has. Copy it again.")

    if name_from is None and not ("OPENAI" in same_address and "OPENAI_API_KEY" in values):
        raise InvalidInput(
            f"{configured_by} is set, but the role '{role}' has no model name. "
            f"Set FOUREYES_MODEL or {own}, or unset it to run without a model."
        )
    if key_from is None and address == OPENAI_ADDRESS:
        raise InvalidInput(
            f"{name_from} is set, but the role '{role}' has no key for OpenAI. "
            "Set OPENAI_API_KEY, or FOUREYES_MODEL_BASE_URL for another server."
        )
    max_tokens = _positive(values, _first(values, models, "_MAX_TOKENS"), int)
    effort_from = _first(values, models, "_REASONING_EFFORT")
    return ModelSettings(
        name=values[name_from] if name_from else DEFAULT_NAME,
        base_url=address,
        api_key=values[key_from] if key_from else None,
        timeout=_positive(values, _first(values, models, "_TIMEOUT"), float) or DEFAULT_TIMEOUT,
        max_tokens=int(max_tokens) if max_tokens else None,
        reasoning_effort=values[effort_from].lower() if effort_from else None if name_from else "none",
        parameters=_parameters(values, _first(values, models, "_PARAMETERS")),
    )


def _parameters(values: Mapping[str, str], variable: str | None) -> Mapping[str, Any]:
    if variable is None:
        return {}
    parameters = payloads.parse_floats(values[variable].encode(), f"value of {variable}")
    if not isinstance(parameters, dict):
        raise InvalidInput(f'{variable} must be a JSON object, such as {{"temperature": 0}}.')
    if taken := _NOT_PARAMETERS.intersection(parameters):
        setting = _SETTING_FOR.get(min(taken))
        way_out = f"Use FOUREYES_MODEL_{setting}" if setting else "Leave it out"
        raise InvalidInput(f"{variable} cannot set `{min(taken)}`, which foureyes sets itself. {way_out}.")
    return parameters


def _first(values: Mapping[str, str], levels: tuple[str, ...], suffix: str) -> str | None:
    return next((level + suffix for level in levels if level + suffix in values), None)


def _address(values: Mapping[str, str], levels: tuple[str, ...]) -> str:
    variable = _first(values, levels, "_BASE_URL")
    return values[variable].rstrip("/") if variable else OPENAI_ADDRESS


def _is_http(address: str) -> bool:
    try:
        parts = urlsplit(address)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _positive(values: Mapping[str, str], variable: str | None, kind: type[int] | type[float]) -> float | None:
    if variable is None:
        return None
    try:
        number = kind(values[variable])
    except ValueError:
        number = 0
    if not 0 < number < math.inf:
        unit = "whole number of tokens" if kind is int else "number of seconds"
        raise InvalidInput(f"{variable} must be a positive {unit}, not '{values[variable]}'.")
    return number
