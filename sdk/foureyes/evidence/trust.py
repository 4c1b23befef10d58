"""What a tenant's people may do, from the trust file and their own signatures, and from nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from foureyes.errors import InvalidInput
from foureyes.evidence.findings import Breach, require
from foureyes.evidence.trust_file import Roots
from foureyes.ids import time_of
from foureyes.records import CHANGE, HOST, OVERRIDE, EventType
from foureyes.signing.keys import PublicKey, Signature, public_key
from foureyes.signing.statements import PROPOSE, Ballot, hash_of, key_statement

Fields = Mapping[str, Any]

GIVES_AUTHORITY = (EventType.CHANGE_SIGNED, EventType.SIGNER_KEY_ADDED, EventType.SIGNER_KEY_REVOKED)
"""The only records of the controls that change what is trusted."""

_ALWAYS, _NEVER = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
_LAG = timedelta(seconds=5)
"""Two hosts' commits can overlap, so their times are not exactly in their order."""
_PROPOSAL_LIFE = timedelta(days=7)
_UNSECONDED = frozenset(["maker", "auditor", "runtime"])
_FOLLOWS_FROM: dict[str, tuple[tuple[str, ...], dict[str, str]]] = {
    EventType.WORKFLOW_PUBLISHED: (("workflow",), {"version": "version"}),
    EventType.RULES_SET: (("rules",), {}),
    EventType.SIGNER_ENROLLED: (("signer",), {"holder": "principal", "groups": "groups", "key": "key"}),
    EventType.KEY_CREATED: (("key",), {"holder": "principal", "roles": "roles", "groups": "groups"}),
    EventType.PERSON_REINSTATED: (("reinstate",), {"holder": "principal"}),
    EventType.SHARING_OFFERED: (("offer",), {"to": "to", "workers": "workers"}),
    EventType.SCHEDULE_SET: (("schedule", "workflow"), {"workflow": "workflow"}),
    EventType.SCHEDULE_REMOVED: (("unschedule", "workflow"), {}),
    EventType.ERASURE_DONE: (("erasure",), {"runs": "runs"}),
    EventType.HOLD_RELEASED: (("release",), {"hold": "hold"}),
}
"""For each record that needs two people: the kinds of change that lead to it, and its fields' terms."""


def _as_new_key(join: Fields, created: Fields) -> Fields | None:
    """To the tenant that joins them, each worker's key is a new one."""
    same = (
        it
        for it in join["workers"]
        if (it["principal"], it["roles"]) == (created["holder"], created["roles"])
    )
    return next(({**it, "change": "key", "groups": []} for it in same), None)


@dataclass
class _Key:
    holder: str
    public: PublicKey
    end: datetime = _NEVER


class Trust:
    """Of one tenant. It takes the chain of controls in order. A record that is refused changes nothing."""

    def __init__(self, tenant: str, roots: Roots) -> None:
        self.tenant = tenant
        self.versions = set[str]()
        """Of the definitions that were published under signatures."""
        self.periods: list[list[datetime]] = []
        """From when until when signatures were required."""
        self.recoveries: list[str] = []
        self._roots = {(holder, key.text) for holder, key in roots}
        self._keys = {key.fingerprint: _Key(holder, key) for holder, key in roots}
        self._groups = {holder: [(_ALWAYS, frozenset(["role-admin"]))] for holder, _ in roots}
        self._rules: list[tuple[datetime, Fields]] = []
        self._changes: dict[str, Fields] = {}
        """The terms of each signed change, by its run."""

    def add(self, record: Fields) -> None:
        data, at = record["data"], datetime.fromisoformat(record["ts"])
        match record["event_type"]:
            case EventType.CHANGE_SIGNED:
                self._take_change(data, at)
            case EventType.SIGNER_KEY_ADDED if data["fingerprint"] not in self._keys:
                statement = key_statement(self.tenant, data["holder"], data["key"])
                self.check_signature(data["holder"], statement, data["signature"])
                self._add_key(data["holder"], data["key"])
            case EventType.SIGNER_KEY_REVOKED if key := self._keys.get(data["fingerprint"]):
                key.end = min(key.end, at)  # it only takes away, so it needs no proof
            case EventType.SIGNER_ENROLLED:
                if (data["holder"], data["key"]) not in self._roots:
                    is_first = data["roles"] == ["admin"] and data["change"] not in self._changes
                    text = (
                        f"the key {data['fingerprint']} of {data['holder']} was enrolled with no signatures"
                    )
                    require(
                        not is_first, "unsigned", f"{text}, and the trust file does not have it as theirs"
                    )
                    self.check_agreed(record)
            case EventType.TENANT_BOOTSTRAPPED if self._is_on:
                strangers = set(data["administrators"]) - {holder for holder, _ in self._roots}
                text = f"`bootstrap --recover` made administrators of {', '.join(sorted(strangers))[:200]}"
                require(not strangers, "recovery", f"{text}, whom the trust file does not name")
                self.recoveries.append(record["ts"])
            case EventType.KEY_CREATED if not self._needs_two(record):
                pass
            case kind if kind in _FOLLOWS_FROM and self._is_on:
                self.check_agreed(record)

    def _needs_two(self, created: Fields) -> bool:
        data = created["data"]
        is_root = any(holder == data["holder"] for holder, _ in self._roots)
        is_recovery = created["principal"] == HOST and is_root and data["roles"] == ["admin"]
        return not (is_recovery or _UNSECONDED.issuperset(data["roles"]))

    def check_settled(self, record: Fields) -> None:
        """Operators can settle an effect after its run has ended."""
        if self.holds(datetime.fromisoformat(record["ts"]), _ALWAYS):
            self.check_agreed(record)

    def check_agreed(self, record: Fields) -> None:
        kind, data = record["event_type"], record["data"]
        kinds, fields = _FOLLOWS_FROM.get(kind) or (("override",), {"step": "step"})
        terms = self._changes.get(data.get("change") or "")
        if kind == EventType.KEY_CREATED and terms and terms["change"] == "join":
            terms = _as_new_key(terms, data)
        is_off = kind == EventType.RULES_SET and self._is_on and not data["rules"].get("signed")
        what = "signatures were switched off" if is_off else f"{kind} is on record"
        require(terms and terms["change"] in kinds, "unsigned", f"{what}, and two people did not sign that")
        assert terms
        is_same = all(data[name] == terms[term] for name, term in fields.items())
        if kind == EventType.RULES_SET:
            is_same = all(data["rules"][name] == it for name, it in self._rules[-1][1].items())
        elif kind == EventType.EFFECT_SETTLED:
            is_same &= data["applied"] == (terms["applied"] is not False)
        require(is_same, "unsigned", f"{what}, and it is not what its two people signed")

    def _take_change(self, data: Fields, at: datetime) -> None:
        terms, run_id = data["terms"], data["gate"].partition(".")[0]
        require(self.tenant in terms["tenants"], "signature", "the change was signed for another tenant")
        require(run_id not in self._changes, "reused", "a signed change was made twice")
        is_fresh = -_LAG <= at - time_of(run_id) <= _PROPOSAL_LIFE + _LAG
        require(is_fresh, "expired", "a signed change was made long after it was proposed")
        workflow, role = (OVERRIDE, "operator") if terms["change"] == "override" else (CHANGE, "admin")
        people = set[str]()
        for it in data["signatures"]:
            about = terms["tenants"][0], data["gate"], data["digest"], workflow, data["version"]
            ballot, who = Ballot(*about, it["choice"], it["reason"], hash_of(terms)), it["principal"]
            self.check_signature(who, ballot.statement, it["signature"])
            if it["choice"] in (PROPOSE, "approve") and f"role-{role}" in self._groups[who][-1][1]:
                people.add(who)
        require(
            len(people) > 1, "four_eyes", f"two people who were enrolled as {role} did not sign the change"
        )
        match terms["change"]:
            case "signer":
                if terms["key"]:
                    self._add_key(terms["principal"], terms["key"])
                offices = (f"role-{it}" for it in terms["roles"] if it in ("admin", "operator"))
                self._groups.setdefault(terms["principal"], []).append(
                    (at, frozenset([*terms["groups"], *offices]))
                )
            case "workflow":
                self.versions.add(terms["version"])
            case "rules":
                self._set_rules(terms["rules"], at)
        self._changes[run_id] = terms

    def _set_rules(self, sections: Fields, at: datetime) -> None:
        if sections.get("signed") and not self._is_on:
            require({"limits", "planning"} <= sections.keys(), "unsigned", "the rules were not signed whole")
            self.periods.append([at, _NEVER])
            self._rules.append((at, sections))  # whatever was signed before may since have been replaced
            return
        if sections.get("signed") is False and self._is_on:
            self.periods[-1][1] = at
        self._rules.append((at, {**(self._rules[-1][1] if self._rules else {}), **sections}))

    def _add_key(self, holder: str, text: str) -> None:
        try:
            key = public_key(text)
        except InvalidInput:
            raise Breach("controls", "signer", "what was enrolled is not a key") from None
        known = self._keys.setdefault(key.fingerprint, _Key(holder, key))
        require(known.holder == holder, "signer", f"the key {key.fingerprint} is {known.holder}'s already")

    @property
    def _is_on(self) -> bool:
        return bool(self.periods) and self.periods[-1][1] == _NEVER

    def holds(self, at: datetime, began: datetime) -> bool:
        """Whether signatures were required then, of a run that began at that other time."""
        return any((start <= began or start + _LAG <= at) and at < end for start, end in self.periods)

    def check_signature(self, who: str, statement: str, signed: Fields, at: datetime = _NEVER) -> None:
        """With no time, the key must be live at this place in the chain, so that no date can revive it."""
        signature = Signature.from_json(signed)
        key = self._keys.get(signature.key)
        unknown = f"the key that signed for {who} does not lead back to the trust file as theirs"
        require(key and key.holder == who, "signer", unknown)
        assert key
        require(at - _LAG <= key.end, "signer", f"the key that signed for {who} had been revoked")
        is_signed = key.public.has_signed(statement, signature)
        require(
            is_signed, "signature", f"{who} did not sign this: it has another gate, plan, choice or tenant"
        )

    def groups_of(self, who: str, at: datetime) -> frozenset[str]:
        """With those that were taken away a moment before."""
        groups = frozenset[str]()
        for since, granted in reversed(self._groups.get(who, ())):
            if since <= at + _LAG:
                groups |= granted
                if since <= at - _LAG:
                    break
        return groups

    def rules_at(self, section: str, at: datetime) -> list[Any]:
        """As they stood then, or a moment before. For an earlier time, as they were first signed."""
        signed = [(since, rules[section]) for since, rules in self._rules if section in rules]
        require(signed, "unsigned", "the tenant has not required signatures, so its rules are not signed")
        settled = max((place for place, (since, _) in enumerate(signed) if since <= at - _LAG), default=0)
        return [signed[settled][1], *(it for since, it in signed[settled + 1 :] if since <= at)]
