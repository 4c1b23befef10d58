"""Hosts, workers and clients in the test's own process, over real gRPC and a real Postgres."""

import asyncio
import inspect
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import asyncpg
import grpc
from autogen_ext.runtimes.grpc import GrpcWorkerAgentRuntime

from foureyes import Client
from foureyes.records import HOST
from foureyes.signing.private_keys import SigningKey
from foureyes.workflow.graph import Graph
from foureyes.workflow.rules import Rules
from foureyes_host.api.server import listening
from foureyes_host.controls.change import Impose
from foureyes_host.controls.keys import NewKey, Scope
from foureyes_host.controls.rules import NewRules
from foureyes_host.controls.workflows import NewWorkflow
from foureyes_host.core import Core
from foureyes_host.settings import HostSettings
from foureyes_workers import DurableRuntime
from foureyes_workers.process import serving
from tests.support.raw_worker import connected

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


async def disconnect(stock):
    """As if its process had died. Its own `stop` waits for handlers, and raises if its stream has ended."""
    for task in [stock._read_task, *stock._background_tasks]:
        task.remove_done_callback(stock._raise_on_exception)
        task.cancel()
    with suppress(asyncio.CancelledError, grpc.aio.AioRpcError):
        await stock._host_connection.close()


class Host:
    def __init__(self, url, *, clock_offset=timedelta(), **settings):
        self._clock_offset = clock_offset
        self._settings = {"database_url": url, "lease_seconds": 1, "poll_seconds": 0.05, **settings}
        self.address = "127.0.0.1:0"

    async def start(self):
        """After `stop`, on the same port."""
        self._exits = AsyncExitStack()
        self.core = Core(HostSettings(listen=self.address, **self._settings))
        self.core.database.clock_offset = self._clock_offset
        await self._exits.enter_async_context(self.core)
        self.address = await self._exits.enter_async_context(listening(self.core, stop_seconds=0))

    async def stop(self):
        await self._exits.aclose()

    async def skip(self, **duration):
        """Move the clock on, and take back the leases and close the gates that have then expired."""
        self.core.database.clock_offset += timedelta(**duration)
        self.core.timers._grace = 0  # a host that has just started would wait for its workers
        await self.core.timers.sweep()


class System:
    """Identities are made on first use, by name: `acme/checker2` is a checker in the group `risk`."""

    def __init__(self, url, host_url=None, **host_settings):
        self.url, self._host_url = url, host_url or url
        self._host_settings = host_settings
        self._exits = AsyncExitStack()
        self._hosts = AsyncExitStack()
        self._tokens = {}
        self._offices = set()

    async def __aenter__(self):
        self.witness = Path(self._hosts.enter_context(TemporaryDirectory()))
        self.host = await self.add_host()
        return self

    async def __aexit__(self, *_):
        await self._exits.aclose()
        await self._hosts.aclose()

    async def add_host(self, **settings):
        host = Host(self._host_url, **{**self._host_settings, **settings})
        await host.start()
        self._hosts.push_async_callback(host.stop)
        return host

    async def new_key(self, principal, roles, tenants=("acme",), groups=(), confined=False):
        key, token = NewKey.make(Scope(principal, tenants, roles, groups, confined))
        await self.impose(key)
        return token

    async def impose(self, change):
        """With no second administrator, so that the log holds no run for it."""
        await self.host.core.commits.submit(Impose(HOST, change))

    async def set_rules(self, rules, tenant="acme"):
        await self.impose(NewRules(tenant, Rules.from_data(rules)))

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

    async def enrol(self, *names):
        """Gives a new signing key of each of these people of acme. The first two are its administrators."""
        keys = {it: SigningKey.generate() for it in names}
        one, other = [await self.client(f"acme/{it}", signing_key=keys[it]) for it in names[:2]]
        for name, key in keys.items():
            await self.token(f"acme/{name}")
            await other.second(await one.enrol(key.public, principal=f"acme/{name}"), reason="Compared.")
        return keys

    def forget(self, name):
        """Its next use makes a new key."""
        del self._tokens[name]

    async def client(self, name=None, *, token=None, host=None, **options):
        client = Client((host or self.host).address, token or await self.token(name), **options)
        return await self._exits.enter_async_context(client)

    async def runtime(self, name="acme/runtime", *, token=None, host=None, **options):
        runtime = DurableRuntime((host or self.host).address, token or await self.token(name), **options)
        self._exits.push_async_callback(runtime.close, 0)
        return runtime

    async def stock(self, name="acme/runtime", *, token=None, host=None, **options):
        """AutoGen's own runtime, started, with nothing added but the key. An empty `token` is no key."""
        token = await self.token(name) if token is None else token
        key = [("grpc.primary_user_agent", f"foureyes-key/{token}")] if token else []
        runtime = GrpcWorkerAgentRuntime((host or self.host).address, extra_grpc_config=key, **options)
        await runtime.start()
        self._exits.push_async_callback(disconnect, runtime)
        return runtime

    async def publish(self, app):
        for tenant in TENANTS:
            await self.token(f"{tenant}/admin")
            for definition in app.definitions():
                self._offices.update([definition.owner, *definition.responsible.values()])
                owners = {it: f"{tenant}/admin" for it in sorted(self._offices) if "/" not in it}
                await self.set_rules({"owners": owners}, tenant)
                await self.impose(NewWorkflow(tenant, Graph(definition)))

    @asynccontextmanager
    async def worker(self, app, role, *, host=None, concurrency=64, drain_seconds=0):
        token = await self.token(f"worker/{role}")
        async with serving(
            app,
            role,
            (host or self.host).address,
            token,
            concurrency,
            drain_seconds,
            None,
            self.witness if role == "audit" else None,
        ) as runtime:
            yield runtime

    async def add_worker(self, app, role, **options):
        return await self._exits.enter_async_context(self.worker(app, role, **options))

    async def raw_worker(self, role="triage", skill="work", *, name="raw", token=None):
        """With the role's key. It is offered `skill`, unless that is `None`."""
        token = token or await self.token(f"worker/{role}")
        worker = await self._exits.enter_async_context(connected(self.host.address, token, name))
        if skill is not None:
            assert [await worker.subscribe(role), await worker.offer(role, skill)] == ["ok", "ok"]
        return worker

    async def deploy(self, app, *, without=()):
        """Publish the app's workflows, and run a worker for each of its roles and the audit agent."""
        await self.publish(app)
        for role in [*app.roles, "audit"]:
            if role not in without:
                await self.add_worker(app, role)

    async def records(self, run_id, tenant="acme"):
        auditor = await self.client(f"{tenant}/auditor")
        return [record async for record in auditor.records(run_id)]

    async def events(self, run_id, event_type):
        return [record for record in await self.records(run_id) if record.event_type == event_type]

    async def log(self, tenant="acme", **options):
        """The tenant's log, once it holds all that has been committed."""

        async def is_sequenced():
            return not await self.sql("SELECT FROM unsequenced LIMIT 1")

        auditor = await self.client(f"{tenant}/auditor")
        await until(is_sequenced)
        return [record async for record in auditor.tail(**options)]

    async def sql(self, query, *arguments):
        connection = await asyncpg.connect(self.url)
        try:
            return await connection.fetch(query, *arguments)
        finally:
            await connection.close()
