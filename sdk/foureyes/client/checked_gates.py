"""What a signer's client checks for itself, so that a host cannot show one thing and have another signed."""

from typing import Any

from foureyes.codec import payloads
from foureyes.records import MALFORMED, payload_digest
from foureyes.signing.statements import terms_of
from foureyes_protos import runs_pb2

_SALT_BYTES = 16
MASKED = "The plan is masked, so it cannot be checked here against the digest that you would sign."


def check(gate: runs_pb2.Gate) -> None:
    """Withholds a plan that does not have its digest, and a proposal that does not do what it says."""
    if gate.is_masked and not gate.salt and _is_business(gate):
        gate.warnings.append(MASKED)
    elif gate.subject and not _is_true(gate):
        gate.subject, gate.is_altered = b"", True
        gate.objection = "What the host shows is not what would be signed. Sign nothing, and tell an auditor."
    if gate.terms and not gate.subject and not _is_business(gate):
        gate.is_altered = True


def _is_business(gate: runs_pb2.Gate) -> bool:
    """An override is, and its terms give nobody any authority."""
    terms = payloads.load(gate.terms) if gate.terms else {"change": "override"}
    return isinstance(terms, dict) and terms.get("change") == "override"


def _is_true(gate: runs_pb2.Gate) -> bool:
    if len(gate.salt) != _SALT_BYTES or payload_digest(gate.salt, gate.subject) != gate.digest:
        return False
    try:
        return not gate.terms or _does_what_it_says(payloads.load(gate.subject), payloads.load(gate.terms))
    except MALFORMED:
        return False


def _does_what_it_says(proposal: Any, terms: Any) -> bool:
    if proposal["change"] == "workflow":
        from foureyes.workflow.definition import Definition, version_of

        if version_of(Definition.from_data(proposal["definition"]).canonical()) != proposal["version"]:
            return False
    if proposal["change"] == "signer":
        from foureyes.signing.keys import public_key

        if proposal["fingerprint"] != (proposal["key"] and public_key(proposal["key"]).fingerprint):
            return False
    return bool(terms == terms_of(proposal))
