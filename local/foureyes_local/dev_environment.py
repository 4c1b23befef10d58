"""Which of the caller's environment each child of the dev stack inherits. Secrets go only where needed."""

import re
from collections.abc import Mapping

_DATABASE = re.compile(r"(FOUREYES_)?DATABASE_URL|PG.*")
_IDENTITY = re.compile(r"FOUREYES_(TOKEN|TOKEN_FILE|ADDRESS|DEV_DIR|SIGNING_KEY|TRUST_FILE|CONSOLE_.*)")
_MODEL = re.compile(r"FOUREYES_(.+_)?MODEL.*|OPENAI_.*")
_BANK_TOKEN = re.compile(r"SAMPLE_BANK_TOKEN(_FILE)?")

Environment = Mapping[str, str]


def without_secrets(environment: Environment) -> dict[str, str]:
    secrets = (_DATABASE, _IDENTITY, _MODEL, _BANK_TOKEN)
    return {
        name: value
        for name, value in environment.items()
        if not any(secret.fullmatch(name) for secret in secrets)
    }


def database_settings(environment: Environment) -> dict[str, str]:
    return _matching(_DATABASE, environment)


def model_settings(environment: Environment, role: str) -> dict[str, str]:
    """The shared settings and this role's own, but no other role's."""
    own = re.sub("[^A-Z0-9]", "_", role.upper())
    return _matching(re.compile(rf"FOUREYES_({own}_)?MODEL.*|OPENAI_.*"), environment)


def bank_token(environment: Environment) -> dict[str, str]:
    return _matching(_BANK_TOKEN, environment)


def _matching(pattern: re.Pattern[str], environment: Environment) -> dict[str, str]:
    return {name: value for name, value in environment.items() if pattern.fullmatch(name)}
