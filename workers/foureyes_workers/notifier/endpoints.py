"""Where notices go. Only the deployment's file says so: no run or tenant can name an address."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import httpx
from pydantic import BaseModel, Field, ValidationError

from foureyes.errors import InvalidInput
from foureyes.net.outbound import receiver_url
from foureyes.workflow.document import read_document
from foureyes_workers.notifier.notices import NoticeType
from foureyes_workers.notifier.signing import read_secrets

_Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,62}$")]


@dataclass(frozen=True)
class Endpoint:
    name: str
    url: httpx.URL = field(repr=False)  # many services put a credential in the path
    secrets: tuple[bytes, ...] = field(repr=False)
    tenants: frozenset[str]
    """Empty for all that the key has."""
    events: frozenset[NoticeType]


class _Entry(BaseModel, extra="forbid"):
    url: str
    secret_file: Path
    tenants: list[_Name] = Field(default=[], min_length=1)
    events: list[NoticeType] = Field(default=list(NoticeType), min_length=1)


class _File(BaseModel, extra="forbid"):
    endpoints: dict[_Name, _Entry] = Field(min_length=1)


def load_endpoints(path: Path) -> list[Endpoint]:
    try:
        entries = _File.model_validate(read_document(path).data).endpoints
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None
    except ValidationError as error:
        problem = error.errors()[0]
        cause = "It must be a mapping" if problem["type"] == "model_type" else problem["msg"]
        raise InvalidInput(
            f"{path}, at {'.'.join(map(str, problem['loc'])) or 'the top'}: {cause}."
        ) from None
    return [
        Endpoint(
            name,
            receiver_url(it.url, f"The url of '{name}'"),
            read_secrets(path.parent / it.secret_file),
            frozenset(it.tenants),
            frozenset(it.events),
        )
        for name, it in entries.items()
    ]
