"""The people whom a tenant knows, and what each may approve."""

from datetime import datetime
from typing import Any

from foureyes.engine.state import Voter
from foureyes.records import CHANGE
from foureyes.workflow.rules import ROLE_GROUP
from foureyes_host.access import PEOPLE, Caller, Grant
from foureyes_host.store.queries import Queries
from foureyes_host.store.tenants import Tenant


def as_voter(tenant: Tenant, principal: str, grant: Grant) -> Voter:
    """A leaver has no role, though another host may accept their token for a moment."""
    roles = [] if principal in tenant.leavers else sorted(grant.roles & PEOPLE)
    groups = grant.groups if "checker" in roles else ()
    limits = {group: tenant.rules.limits.of_voter(principal, group) for group in groups}
    return Voter(
        principal,
        tuple(roles),
        (*groups, *(ROLE_GROUP + role for role in roles if role in ("admin", "operator"))),
        {group: limit for group, limit in limits.items() if limit is not None},
    )


def as_enrolled(voter: Voter, seats: set[str]) -> Voter:
    """A signature counts only in the groups for which two administrators have signed too."""
    limits = {group: it for group, it in voter.limits.items() if group in seats}
    return voter._replace(groups=tuple(it for it in voter.groups if it in seats), limits=limits)


async def load_people(db: Queries, tenant: str, now: datetime) -> dict[str, Grant]:
    """Those who hold a live key or have signed in, each with all that those give."""
    people: dict[str, Grant] = {}
    for principal, roles, groups in await db.fetch("people_of", tenant, now):
        if PEOPLE.intersection(roles):
            known = people.get(principal, Grant(frozenset(), ()))
            people[principal] = Grant(known.roles.union(roles), tuple(sorted({*known.groups, *groups})))
    return people


def voter_at(caller: Caller, tenant: Tenant, workflow: str, request: Any) -> Voter:
    """A change that reaches several tenants is for an administrator of them all."""
    grant = caller.grant_in(tenant.name)
    if workflow == CHANGE:
        reached = request["tenants"] if request else [""]
        if not all(it in caller.tenants and "admin" in caller.grant_in(it).roles for it in reached):
            grant = grant._replace(roles=grant.roles - {"admin"})
    return as_voter(tenant, caller.principal, grant)
