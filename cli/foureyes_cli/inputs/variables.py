"""The FOUREYES_* variables that something reads, and so those that nothing does."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping

from foureyes.telemetry import logs
from foureyes_api.settings import ApiSettings
from foureyes_console.settings import ConsoleSettings
from foureyes_host.settings import HostSettings

PREFIX = "FOUREYES_"

_OF_A_MODEL = (
    "MODEL",
    "MODEL_BASE_URL",
    "MODEL_API_KEY",
    "MODEL_TIMEOUT",
    "MODEL_MAX_TOKENS",
    "MODEL_REASONING_EFFORT",
    "MODEL_PARAMETERS",
)
_KNOWN = {
    *(name.upper() for kind in (HostSettings, ConsoleSettings, ApiSettings) for name in kind.model_fields),
    *_OF_A_MODEL,
    *("COPIES", "COPY_SECONDS", "STAMP_URL", "STAMP_CERT"),
    *("TOKEN", "TOKEN_FILE", "PLAINTEXT", "TLS_CA", "TLS_CLIENT_CERT", "TLS_CLIENT_KEY", "OIDC_CLIENT_ID"),
    *("HOST_ROLE", "WITNESS_DIR", "NOTIFIER_CONFIG", "NOTIFIER_DIR", "DEV_DIR", "DEBUG", "CONCURRENCY"),
    *("SIGNING_KEY", "TRUST_FILE"),
}
ROLE_MODEL = re.compile(rf"{PREFIX}(\w+?)_(?:{'|'.join(_OF_A_MODEL)})")
# The project's own tests have the first. Kubernetes sets the others, for a service named foureyes-something.
_OF_OTHERS = re.compile(rf"{PREFIX}(TEST_\w+|(\w+_)?(SERVICE_(HOST|PORT\w*)|PORT_\d+_(TCP|UDP)\w*))")


def unknown(environment: Mapping[str, str]) -> Iterator[tuple[str, str | None]]:
    """Each one that is set and never read, with the name that was probably meant."""
    for name, value in sorted(environment.items()):
        is_read = name.startswith(PREFIX) and (name[len(PREFIX) :] in _KNOWN or ROLE_MODEL.fullmatch(name))
        if not value or is_read or _OF_OTHERS.fullmatch(name) or value.startswith("tcp://"):
            continue
        if ours := re.fullmatch(r"FOUR_?EYES?_(.+)", name.upper()):
            yield name, _nearest(re.sub("^DB_", "DATABASE_", ours[1]))


def _nearest(name: str) -> str | None:
    candidates = set(_KNOWN)
    for start in (it.end() for it in re.finditer("_", name)):
        # Any word can be a role, so only what follows it says that a model's setting was meant.
        candidates.update(name[:start] + it for it in _like(name[start:], _OF_A_MODEL))
    return next((PREFIX + it for it in _like(name, candidates)), None)


def _like(name: str, candidates: Iterable[str]) -> list[str]:
    return difflib.get_close_matches(name, candidates, n=1, cutoff=0.75)


def advice(meant: str | None) -> str:
    return f"Nothing reads it. Did you mean {meant}?" if meant else "Nothing reads it."


def warn_of_unknown(environment: Mapping[str, str]) -> None:
    """In a service's log. A value may be a secret, and is left out."""
    for name, meant in unknown(environment):
        logs.get_logger().warning("settings.unknown", variable=name, advice=advice(meant))
