"""The first thing to do on a restored database, with its credentials and before any host serves it."""

from foureyes_host.controls.restores import DeclareRestore
from foureyes_host.core import Core
from foureyes_host.runs.interventions import check_reason
from foureyes_host.settings import HostSettings


async def declare_restore(database_url: str, reason: str) -> list[str]:
    """Gives the tenants, which are now all halted."""
    check_reason(reason, "Declaring a restore")
    async with Core(HostSettings.load(database_url=database_url)) as core:
        tenants = sorted(row["name"] for row in await core.database.fetch("every_tenant"))
        await core.commits.submit(DeclareRestore(tenants, reason))
    return tenants
