"""A tenant that is added later, and the evidence of any tenant."""

from foureyes import verify
from foureyes_agents.auditing import signing
from foureyes_host.controls.keys import Bootstrap, NewKey, Scope
from foureyes_local.publishing import publish_all
from tests.support.system import TENANTS

WHY = {"reason": "Agreed by both."}


async def admins_of(system, tenant):
    return [await system.client(f"{tenant}/{it}") for it in ("admin", "admin2")]


async def found(system, tenant, app=None):
    """Gives its two administrators."""
    made = {it: NewKey.make(Scope(it, [tenant], ["admin"])) for it in (f"{tenant}/admin", f"{tenant}/admin2")}
    await system.host.core.commits.submit(Bootstrap([key for key, _ in made.values()]))
    system._tokens.update((name, token) for name, (_, token) in made.items())
    admins = await admins_of(system, tenant)
    if app:
        await publish_all(*admins, app.definitions())
    return admins


async def offer(system, to, by=TENANTS, **options):
    for tenant in by:
        one, other = await admins_of(system, tenant)
        await other.second(await one.offer_workers(to, **WHY, **options), **WHY)


async def share(system, to, **options):
    await offer(system, to, **options)
    one, other = await admins_of(system, to)
    await other.second(await one.join_workers(**WHY), **WHY)


async def controls(system, tenant, *kinds):
    return [it for it in await system.log(tenant) if it.event_type.startswith(kinds)]


async def exported(system, tenant, folder):
    await system.log(tenant)
    await (await system.client(f"{tenant}/auditor")).export(path := folder / f"{tenant}.zip")
    return path


def failures(system, path):
    return verify(path, (system.witness / signing.PUBLIC).read_text()).failures
