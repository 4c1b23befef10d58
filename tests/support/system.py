"""Hosts, workers and clients in the test's own process, over real gRPC and a real Postgres."""

import asyncio
import inspect
import time
from contextlib import AsyncExitStack, asynccontextmanager

import asyncpg

from foureyes import Client
from foureyes_host.commands.controls import CreateKey
from foureyes_host.core import Core
from foureyes_host.server import listening
from foureyes_host.settings import HostSettings
from foureyes_workers import DurableRuntime
from foureyes_workers.process import serving

TENANTS = ("acme", "globex")


async def until(condition, seconds=30):
    """Wait for `condition`, which may be async, to give something true, and return that."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.02)


class Host:
    def __init__(self, url, **settings):
        self._settings = {"database_url": url, "lease_seconds": 1, "poll_seconds": 0.05, **settings}
        self.address = "127.0.0.1:0"

    async def start(self):
        """After `stop`, on the same port."""
        self._exits = AsyncExitStack()
        self.core = await self._exits.enter_async_context(
            Core(HostSettings(listen=self.address, **self._settings))
        )
        self.address = await self._exits.enter_async_context(listening(self.core, stop_seconds=0))

    async def stop(self):
        await self._exits.aclose()


class System:
    """Identities are made on first use, by name: `acme/checker2` is a checker in the group `risk`."""

    def __init__(self, url):
        self.url = url
        self._exits = AsyncExitStack()
        self._hosts = AsyncExitStack()
        self._tokens = {}

    async def __aenter__(self):
        self.host = await self.add_host()
        return self

    async def __aexit__(self, *_):
        await self._exits.aclose()
        await self._hosts.aclose()

    async def add_host(self, **settings):
        host = Host(self.url, **settings)
        await host.start()
        self._hosts.push_async_callback(host.stop)
        return host

    async def new_key(self, principal, roles, tenants=("acme",), groups=(), confined=False):
        command = CreateKey("test", principal, tenants, roles, groups, confined)
        return (await self.host.core.commits.submit(command))[1]

    async def token(self, name):
        """Of `acme/maker`, `globex/runtime2`, `worker/triage` and the like."""
        if name not in self._tokens:
            tenant, _, who = name.partition("/")
            role = who.rstrip("0123456789")
            if tenant == "worker":
                self._tokens[name] = await self.new_key(name, [f"worker:{role}"], TENANTS)
            else:
                groups = ["risk"] if role == "checker" else []
                self._tokens[name] = await self.new_key(name, [role], [tenant], groups, role == "runtime")
        return self._tokens[name]

    async def client(self, name=None, *, token=None, host=None, **options):
        client = Client((host or self.host).address, token or await self.token(name), **options)
        return await self._exits.enter_async_context(client)

    async def runtime(self, name="acme/runtime", *, token=None, host=None, **options):
        runtime = DurableRuntime((host or self.host).address, token or await self.token(name), **options)
        self._exits.push_async_callback(runtime.close, 0)
        return runtime

    async def publish(self, app):
        for tenant in TENANTS:
            admin = await self.client(f"{tenant}/admin")
            for workflow in app.workflows:
                await admin.publish_workflow(workflow)

    @asynccontextmanager
    async def worker(self, app, role, *, host=None, concurrency=64, drain_seconds=0):
        token = await self.token(f"worker/{role}")
        async with serving(
            app, role, (host or self.host).address, token, concurrency, drain_seconds
        ) as runtime:
            yield runtime

    async def add_worker(self, app, role, **options):
        return await self._exits.enter_async_context(self.worker(app, role, **options))

    async def deploy(self, app, *, without=()):
        """Publish the app's workflows, and run a worker for each of its roles and the audit agent."""
        await self.publish(app)
        for role in [*app.roles, "audit"]:
            if role not in without:
                await self.add_worker(app, role)

    async def records(self, run_id, tenant="acme"):
        auditor = await self.client(f"{tenant}/auditor")
        return [record async for record in auditor.records(run_id)]

    async def sql(self, query, *arguments):
        connection = await asyncpg.connect(self.url)
        try:
            return await connection.fetch(query, *arguments)
        finally:
            await connection.close()
