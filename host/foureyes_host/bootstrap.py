"""The one way to get a key without having one: with the database's credentials, once for each tenant."""

from collections.abc import Sequence

from foureyes.errors import InvalidInput
from foureyes_host.controls.keys import Bootstrap, NewKey, Scope
from foureyes_host.core import Core
from foureyes_host.settings import HostSettings


async def bootstrap(
    database_url: str, tenants: Sequence[str], admins: Sequence[str], *, recover: bool = False
) -> dict[str, str]:
    """Make the first administrators of these tenants. Gives each one's token."""
    if len(set(admins)) < 2:
        raise InvalidInput("Name at least two administrators, since every change needs a second one.")
    made = {admin: NewKey.make(Scope(admin, tenants, ["admin"])) for admin in admins}
    async with Core(HostSettings.load(database_url=database_url)) as core:
        await core.commits.submit(Bootstrap([key for key, _ in made.values()], recover))
    return {admin: token for admin, (_, token) in made.items()}
