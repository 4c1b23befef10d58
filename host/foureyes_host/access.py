"""Who is calling, and which calls each role may make."""

import re
from dataclasses import dataclass

from foureyes.errors import InvalidInput, Refused
from foureyes.records import AUDIT

WORKER = "worker"
"""In a rule, stands for every `worker:<role>`."""
AUDIT_AGENT = f"{WORKER}:{AUDIT}"
PEOPLE = frozenset(["maker", "checker", "operator", "auditor", "admin"])

_RUNTIME = frozenset(["runtime"])
_SUBMIT = _RUNTIME | {"maker", "checker"}
_READ = _SUBMIT | {"operator", "auditor"}

RULES: dict[str, frozenset[str]] = {
    "Submit": _SUBMIT,
    "GetRun": _READ,
    "ListRuns": _READ,
    "WaitRuns": _READ,
    "CancelRun": frozenset(["operator"]),
    "Plan": _SUBMIT,
    "Upload": _SUBMIT | {WORKER},
    "ReadFile": _READ | {WORKER},
    "ListGates": _READ,
    "Vote": PEOPLE,  # the engine then refuses all but the gate's checkers, in the run's own records
    "ListDeadLetters": frozenset(["operator", "auditor"]),
    "Redrive": frozenset(["operator"]),
    "ReadRuns": frozenset(["auditor", AUDIT_AGENT]),
    "ReadStory": _READ,
    "ReadLog": frozenset(["auditor", AUDIT_AGENT]),
    "Summarize": frozenset([AUDIT_AGENT]),
    "PublishWorkflow": frozenset(["admin"]),
    "GetWorkflow": _READ | {"admin"},
    "ListWorkflows": _READ | {"admin"},
    "ListSkills": _READ | {"admin"},
    "GetRules": _READ | {"admin"},
    "SetRules": frozenset(["admin"]),
    "CreateKey": frozenset(["admin"]),
    "RevokeKey": frozenset(["admin"]),
    "ListKeys": frozenset(["admin"]),
    "WhoAmI": PEOPLE | {"runtime", WORKER},
    "ListSubscriptions": frozenset(["operator", "auditor"]),
    "DeleteSubscription": frozenset(["operator"]),
    "Connect": frozenset(["runtime", WORKER]),
    # AutoGen's own protocol has no acknowledgements, so no worker's key is let in by it.
    "OpenChannel": _RUNTIME,
    "OpenControlChannel": _RUNTIME,
    "RegisterAgent": _RUNTIME,
    "AddSubscription": _RUNTIME,
    "RemoveSubscription": _RUNTIME,
    "GetSubscriptions": _RUNTIME,
}
"""The roles that may make each call. A host does not start while an RPC is missing here."""

MAY_SUBMIT = RULES["Submit"]


@dataclass(frozen=True, slots=True)
class Caller:
    key_id: str
    principal: str
    tenants: frozenset[str]
    roles: frozenset[str]
    groups: tuple[str, ...] = ()
    confined: bool = False

    def require(self, allowed: frozenset[str], action: str) -> None:
        if allowed.isdisjoint(self.roles) and not (WORKER in allowed and self.stages):
            needed = " or ".join(sorted(allowed))
            raise Refused(
                f"{self.principal} may not call {action}, which needs a key with the role {needed}."
            )

    @property
    def stages(self) -> frozenset[str]:
        """The roles whose steps this key may take."""
        return frozenset(role.partition(":")[2] for role in self.roles if role.startswith(f"{WORKER}:"))

    def require_stage(self, stage: str) -> None:
        if f"{WORKER}:{stage}" not in self.roles:
            raise Refused(
                f"{self.principal} is not a worker of '{stage}', which needs the role {WORKER}:{stage}."
            )

    def tenant(self, named: str = "") -> str:
        """The tenant that a call is about: the one that it names, or else the key's only one."""
        if named in self.tenants:
            return named
        if named:
            raise Refused(f"{self.principal} has no access to the tenant {named[:70]!r}.")
        if len(self.tenants) > 1:
            raise InvalidInput("This key has several tenants, so name one.")
        return next(iter(self.tenants))

    def outward(self, key: str) -> tuple[str, str]:
        """The tenant of a topic source or an agent key that this caller gave, and its full form."""
        if not self.confined:
            tenant = key.partition("/")[0]
            if not tenant:
                raise InvalidInput("A topic's source or an agent's key must start with its tenant.")
            return self.tenant(tenant), key
        tenant = self.tenant()
        return tenant, key if key == tenant else f"{tenant}/{key}"

    def inward(self, key: str) -> str:
        """A full source or key, as this caller knows it."""
        return key.partition("/")[2] if self.confined and "/" in key else key


def check_name(text: str, what: str, pattern: str = r"[a-z0-9][a-z0-9_-]{0,62}") -> None:
    if not re.fullmatch(pattern, text):
        raise InvalidInput(f"{text[:70]!r} is not a valid {what}: it must match {pattern}.")
