"""What a person's claims give in each tenant, which is on record before it is used."""

from dataclasses import dataclass
from typing import NamedTuple

from foureyes.errors import Unauthenticated, Unavailable
from foureyes.records import Entry, EventType
from foureyes_host.access import PEOPLE, UNMASK, Caller, Grant
from foureyes_host.batch import Batch, Command, Wants
from foureyes_host.commit import CommitLoop
from foureyes_host.database import SQL, Connection, Database
from foureyes_host.settings import HostSettings
from foureyes_host.sign_in.tokens import Identity, Verifier
from foureyes_host.store.claims import NOTHING, grants_for


class _Standing(NamedTuple):
    grants: dict[str, Grant]
    unrecorded: frozenset[str]
    """The tenants whose records say something else."""
    is_agent: bool


async def _standing(connection: Connection, identity: Identity) -> _Standing:
    grants = await grants_for(connection, identity.claims)
    # Only where the agent is, or one tenant could lock out another's people by naming agents after them.
    as_agent = await connection.fetch(SQL["tenants_of_agent"], identity.principal, [*PEOPLE, UNMASK])
    withheld = [grants.pop(tenant) for (tenant,) in as_agent if tenant in grants]
    unrecorded = set(grants)
    for tenant, roles, groups, issued_at in await connection.fetch(SQL["sign_ins_of"], identity.principal):
        if Grant(frozenset(roles), tuple(groups)) == grants.get(tenant, NOTHING):
            unrecorded.discard(tenant)
        elif identity.issued_at < issued_at:  # or an old token could bring back what a new one has lost
            raise Unauthenticated(
                "A later sign-in of yours gave other roles than this token does. Run `foureyes login`."
            )
        else:
            unrecorded.add(tenant)
    return _Standing(grants, frozenset(unrecorded), bool(withheld))


@dataclass(slots=True)
class _Record(Command[_Standing]):
    identity: Identity
    tenants: frozenset[str]

    def want(self, wants: Wants) -> None:
        for tenant in self.tenants:
            wants.chain("controls", tenant)

    async def apply(self, batch: Batch) -> _Standing:
        """Looks again under the locks, since another call may have recorded it, or the rules have changed."""
        standing, principal = await _standing(batch.connection, self.identity), self.identity.principal
        if not standing.unrecorded <= self.tenants:
            raise Unavailable("The rules for signing in changed during this call. Try again.")
        for tenant in sorted(standing.unrecorded):
            grant = standing.grants.get(tenant, NOTHING)
            roles, groups = sorted(grant.roles), list(grant.groups)
            await batch.connection.execute(
                SQL["put_person"], tenant, principal, roles, groups, self.identity.issued_at
            )
            entry = Entry(EventType.PERSON_SIGNED_IN, {"roles": roles, "groups": groups}, principal)
            batch.ledger.record("controls", tenant, entry)
        return standing


class SignIn:
    def __init__(self, settings: HostSettings, database: Database, commits: CommitLoop) -> None:
        self._verifier = Verifier(settings)
        self._database = database
        self._commits = commits

    async def admit(self, token: str) -> tuple[Caller, int]:
        """With the Unix time at which the token expires."""
        identity = await self._verifier.verify(token)
        async with self._database.transaction() as connection:
            standing = await _standing(connection, identity)
        if standing.unrecorded:
            standing = await self._commits.submit(_Record(identity, standing.unrecorded))
        name, grants = identity.principal, standing.grants
        if not grants:
            raise Unauthenticated(
                f"{name} is the principal of an agent, so nobody may sign in by that name."
                if standing.is_agent
                else f"{name} has signed in, but no tenant's rules give a role to the token's claims."
            )
        roles = frozenset(role for it in grants.values() for role in it.roles)
        groups = tuple(sorted({group for it in grants.values() for group in it.groups}))
        return Caller("", name, frozenset(grants), roles, groups, grants=grants), identity.expires_at
