"""The one way to get a key without having one: with the database's credentials, once for each tenant."""

from collections.abc import Sequence

from foureyes.errors import InvalidInput
from foureyes.records import HOST
from foureyes_host.commands.controls import Bootstrap, CreateKey
from foureyes_host.core import Core
from foureyes_host.settings import HostSettings


async def bootstrap(database_url: str, tenants: Sequence[str], admins: Sequence[str]) -> dict[str, str]:
    """Make the first administrators of these tenants. Gives each one's token."""
    keys = [CreateKey(HOST, admin, tenants, ["admin"]) for admin in dict.fromkeys(admins)]
    if not keys:
        raise InvalidInput("Name at least one administrator.")
    async with Core(HostSettings.load(database_url=database_url)) as core:
        return await core.commits.submit(Bootstrap(keys))
