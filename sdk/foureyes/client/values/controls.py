"""What an administrator sees."""

from dataclasses import dataclass
from typing import Any

from foureyes.client.values.gates import Change


@dataclass(frozen=True, slots=True)
class PublishedWorkflow:
    tenant: str
    name: str
    version: str
    owner: str
    topic: str
    published_by: str
    published_at: str
    responsible: dict[str, str]
    """For a publication that has been replaced, whoever was responsible when it was made."""
    definition: Any
    """`None` from `list_workflows`."""
    seconded_by: tuple[str, ...]
    is_signed: bool = False
    """Whether two administrators have signed a publication of this version, by the host's account."""


@dataclass(frozen=True, slots=True)
class Key:
    key_id: str
    principal: str
    tenants: tuple[str, ...]
    roles: tuple[str, ...]
    groups: tuple[str, ...]
    confined: bool
    created_at: str
    expires_at: str | None
    revoked_at: str | None
    token: str | None
    """Only when the key has just been made."""
    change: Change | None
    """What a second administrator must agree to, before it works."""


@dataclass(frozen=True, slots=True)
class Hold:
    """A legal hold. With neither a reference nor a run, it covers the tenant."""

    hold_id: str
    reference: str | None
    run_id: str | None
    reason: str
    placed_by: str
    placed_at: str
    matches_no_run: bool = False
    """No run has its reference at present. It covers any that comes to have it."""


@dataclass(frozen=True, slots=True)
class ErasurePreview:
    run_ids: tuple[str, ...]
    """Those whose business data would be erased."""
    obstacle: str | None
    """Why that is forbidden at present, as by a hold."""
