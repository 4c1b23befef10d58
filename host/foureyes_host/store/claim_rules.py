"""An index of every tenant's sign-in rules, by the claim and value that each asks for."""

import hashlib
import json
from collections.abc import Iterable, Sequence

from foureyes.workflow.rules import ClaimRule, Rules
from foureyes_host.access import Grant
from foureyes_host.store.queries import Queries

NOTHING = Grant(frozenset(), ())


def _digest(claim: str, value: str) -> bytes:
    """A value may be too long for an index, or hold what Postgres cannot."""
    return hashlib.sha256(json.dumps([claim, value]).encode()).digest()


async def index_rules(db: Queries, tenant: str, rules: Iterable[ClaimRule]) -> None:
    await db.execute("clear_claim_rules", tenant)
    for position, it in enumerate(rules):
        await db.execute(
            "insert_claim_rule", tenant, position, _digest(it.claim, it.value), it.roles, it.groups
        )


async def grants_for(db: Queries, claims: Iterable[tuple[str, str]]) -> dict[str, Grant]:
    """By tenant, all that the matching rules give."""
    grants: dict[str, Grant] = {}
    for tenant, roles, groups in await db.fetch("matching_claim_rules", [_digest(*pair) for pair in claims]):
        known = grants.get(tenant, NOTHING)
        grants[tenant] = Grant(known.roles.union(roles), tuple(sorted({*known.groups, *groups})))
    return grants


async def is_read_by_rules(db: Queries, claim: str, tenants: Sequence[str]) -> bool:
    stored = await db.fetch("rules_of_tenants", tenants)
    return any(it.claim == claim for (rules,) in stored for it in Rules.model_validate_json(rules).sign_in)
