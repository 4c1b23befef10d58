"""People's signing keys. They sign where they are: this process holds no key."""

from base64 import b64decode
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, model_validator

from foureyes import Client, limits
from foureyes.client.signers import Signer
from foureyes.client.values import Change
from foureyes.signing.keys import Signature, public_key
from foureyes_api.operation import Body, Name, operation
from foureyes_api.replies import Page

_LONGEST = 2 * limits.SIGNATURE_BYTES
Base64 = Annotated[
    str, Field(max_length=_LONGEST, pattern=r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$")
]


class PasskeySignature(Body):
    """The parts of a WebAuthn assertion whose challenge is the statement's SHA-256, in base64."""

    key: Name
    """The passkey's fingerprint."""
    value: Base64
    authenticator_data: Base64
    client_data: Base64

    @model_validator(mode="before")
    @classmethod
    def _is_small(cls, given: Any) -> Any:
        if isinstance(given, dict) and len(given) > len(cls.model_fields):  # or each would be described
            raise ValueError(f"it takes only {', '.join(cls.model_fields)}")
        return given


Signed = PasskeySignature | Annotated[str, Field(max_length=_LONGEST)]


def signature_of(given: Signed) -> Signature:
    if isinstance(given, str):
        return Signature.from_ssh(given)
    return Signature(given.key, *map(b64decode, (given.value, given.authenticator_data, given.client_data)))


class NewEnrolment(Body):
    key: Name = ""
    """A public key, as in a `.pub` file. Without one, their roles and groups are brought up to date."""
    principal: Name = ""
    """Whose it is, where an administrator proposes someone else's."""


class PublicKey(Body):
    key: Name
    """As in a `.pub` file."""


class AddedKey(PublicKey):
    signature: Signed
    """Of its statement, by a key that the caller has: what `ssh-keygen -Y sign` prints, or a passkey's."""


@dataclass(frozen=True)
class ProposedEnrolment:
    """The fingerprint for administrators to compare, and the change, unless nothing would change."""

    fingerprint: str | None
    change: Change | None


@dataclass(frozen=True)
class KeyStatement:
    """What to sign, byte for byte."""

    text: str


@operation("GET", "/signers")
async def list_signers(client: Client) -> Page[Signer]:
    """People's signing keys: everyone's for an administrator or an auditor, and otherwise the caller's."""
    return Page(await client.list_signers())


@operation("POST", "/signers", status=201)
async def enrol_signer(client: Client, body: NewEnrolment) -> ProposedEnrolment:
    """Propose a person's key to two administrators, who vote at the reply's gate."""
    change = await client.enrol(body.key, principal=body.principal)
    return ProposedEnrolment(public_key(body.key).fingerprint if body.key else None, change)


@operation("POST", "/signing-keys/statements")
async def get_key_statement(client: Client, body: PublicKey) -> KeyStatement:
    """What the caller signs to add this key. It changes nothing."""
    await client.list_signers()  # so that the host refuses whoever could add no key in this tenant
    return KeyStatement(await client.key_statement(body.key))


@operation("POST", "/signing-keys", status=201)
async def add_signing_key(client: Client, body: AddedKey) -> Signer:
    """Give the caller a second device."""
    return await client.add_signing_key(body.key, signature=signature_of(body.signature))


@operation("POST", "/signing-keys/{fingerprint}/revoke", is_urgent=True)
async def revoke_signing_key(client: Client, fingerprint: str) -> Signer:
    """Revoke the caller's own key or, for an administrator, anyone's. What it has signed stands."""
    return await client.revoke_signing_key(fingerprint)
