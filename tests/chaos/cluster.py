"""The system under test: real processes, which reach each other only through links that can be broken."""

import asyncio
import os
import secrets
import signal
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from foureyes import Client
from foureyes.records import AUDIT
from foureyes_local import children, dev_folder, ports
from foureyes_local.dev_keys import DevKeys
from foureyes_local.identities import TENANTS
from foureyes_local.postgres import PrivatePostgres
from foureyes_local.publishing import publish_all
from tests.chaos import careless_app
from tests.chaos.acting import app
from tests.chaos.links import Link
from tests.chaos.outside import BankFront, Model, Traps
from tests.support.ports import free_port

LEASE_SECONDS = 2
HOSTS = ("host-1", "host-2")
ROLES = tuple(app.roles)
LINKS = CLIENT_HOST, WORKER_HOST, HOST_POSTGRES = "client-host", "worker-host", "host-Postgres"

_ROOT = Path(__file__).parents[2]
_MODEL_SECONDS = 10
_FOREIGN = ("FOUREYES_", "OPENAI_", "SAMPLE_BANK_", "OTEL_", "PG")


def replicas(role):
    return [f"{role}-1", f"{role}-2"]


class Cluster:
    """`entry` is the module that hosts and workers are started from."""

    def __init__(self, folder, ledger, entry):
        self.folder, self.ledger, self._entry = folder, ledger, entry
        self.traps = Traps()
        self.orders = folder / "orders"
        self.is_sound = asyncio.Event()
        """Clear while code is deployed that an operator would mend before redriving anything."""
        self.is_sound.set()
        self.links = {kind: [] for kind in LINKS}
        """Of each kind, one for each host."""
        self._children = {}
        self._up = set()

    async def __aenter__(self):
        async with AsyncExitStack() as exits:
            await self._start(exits)
            exits.callback(asyncio.create_task(self._replace_the_dead()).cancel)
            self._exits = exits.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._exits.aclose()

    def address(self, kind, name):
        """Half of the names list the hosts the other way round, so that runs cross between them."""
        links = self.links[kind][:: -1 if sum(name.encode()) % 2 else 1]
        return ",".join(link.address for link in links)

    def pid_of(self, name):
        return self._children[name].pid

    def is_ready(self, name):
        return self._children[name].is_running() and self._children[name].is_ready()

    def signal(self, name, number):
        if self._children[name].is_running():
            os.kill(self.pid_of(name), number)

    async def end(self, name, number):
        child = self._children[name]
        self._up.discard(name)
        self.signal(name, number)
        while child.is_running():
            await asyncio.sleep(0.02)
        if number == signal.SIGTERM and not child.cause_of_death().startswith("exit status 0"):
            self.ledger.surprises.append(f"{name} did not stop cleanly: {child.cause_of_death()}")

    async def start(self, name):
        """Returns once it is ready."""
        child = self._children[name]
        child.start()
        while not await asyncio.to_thread(child.is_ready):
            await asyncio.sleep(0.1)
            if not child.is_running():
                # A host that finds no database exits, and is left to its supervisor.
                if not (name in HOSTS and "database" in child.last_words()):
                    self.ledger.surprises.append(f"{name} did not start: {child.cause_of_death()}")
                await asyncio.sleep(0.5)
                child.start()
        self._up.add(name)

    async def restart(self, name):
        await self.end(name, signal.SIGTERM)
        await self.start(name)

    async def crash_postgres(self, number, seconds):
        """Gives whether it then had to recover from its write-ahead log."""
        log, server = self.folder / "postgres/cluster/postgres.log", self._postgres.pid
        recoveries, victims = log.read_text().count("automatic recovery"), [server]
        if number == signal.SIGKILL:
            os.kill(server, signal.SIGSTOP)  # so that it neither starts nor reaps a child meanwhile
            with suppress(FileNotFoundError):  # without /proc, they exit by themselves once it has gone
                victims[:0] = map(int, Path(f"/proc/{server}/task/{server}/children").read_text().split())
        for pid in victims:
            os.kill(pid, number)
        await asyncio.sleep(seconds)
        restart = asyncio.create_task(
            asyncio.to_thread(lambda: (self._postgres.stop(), self._postgres.start()))
        )
        try:
            await asyncio.shield(restart)
        finally:
            await restart
        return log.read_text().count("automatic recovery") > recoveries

    async def _replace_the_dead(self):
        while True:
            await asyncio.sleep(0.2)
            for name in list(self._up):
                if name in self._up and not (child := self._children[name]).is_running():
                    if not child.cause_of_death().startswith(f"exit status {careless_app.CRASHED}:"):
                        self.ledger.surprises.append(f"{name} died by itself: {child.cause_of_death()}")
                    child.start()

    async def _start(self, exits):
        lock = exits.enter_context(dev_folder.locked(self.folder))
        self.orders.mkdir()
        self._postgres = PrivatePostgres(self.folder / "postgres")
        exits.callback(self._postgres.discard)
        self._postgres.start()
        self._group = exits.enter_context(children.guarded_group(self.folder / "ready", lock))
        exits.callback(self._kill_all)
        keys = DevKeys(self.folder / "keys.json")
        database = urlsplit(keys.prepare_database(self._postgres.url, is_private=True))
        socket = "{host[0]}/.s.PGSQL.{port[0]}".format_map(parse_qs(database.query))

        bank_port, *host_ports = [free_port() for _ in range(3)]
        for port in host_ports:
            for kind in LINKS:
                to_host = partial(asyncio.open_connection, ports.LOOPBACK, port)
                connect = partial(asyncio.open_unix_connection, socket) if kind == HOST_POSTGRES else to_host
                self.links[kind].append(await exits.enter_async_context(Link(connect)))
        model = await exits.enter_async_context(Model(self.traps, self.ledger, self.pid_of))
        bank = await exits.enter_async_context(BankFront(self.traps, self.ledger, bank_port))

        token = {"SAMPLE_BANK_TOKEN": secrets.token_urlsafe()}
        arguments = ["--port", str(bank_port), "--database", str(self.folder / "bank.sqlite")]
        self._add(
            "bank", ["foureyes_examples.bank", *arguments], token, partial(ports.http_is_serving, bank_port)
        )
        for name, port, link in zip(HOSTS, host_ports, self.links[HOST_POSTGRES], strict=True):
            settings = {
                "FOUREYES_DATABASE_URL": f"postgresql://{database.username}@{link.address}{database.path}",
                "FOUREYES_LISTEN": f"{ports.LOOPBACK}:{port}",
                "FOUREYES_LEASE_SECONDS": str(LEASE_SECONDS),
            }
            self._add(name, [self._entry, "host"], settings, partial(ports.grpc_is_serving, port))
        await self._start_the_rest()

        address = f"{ports.LOOPBACK}:{host_ports[0]}"
        await asyncio.to_thread(keys.issue, address, [*ROLES, AUDIT])
        self.tokens = keys.samples
        for tenant in TENANTS:
            admin, second = (Client(address, self.tokens[f"{tenant}/admin{n}"]) for n in ("", 2))
            async with admin, second:
                await publish_all(admin, second, app.definitions())

        self._add_worker(AUDIT, AUDIT, keys, ["--witness-dir", str(self.folder / "witness")], {})
        for role in ROLES:
            for name in replicas(role):
                asks = {
                    "FOUREYES_MODEL": "scripted",
                    "FOUREYES_MODEL_BASE_URL": f"http://{model.address}/{name}/v1",
                    "FOUREYES_MODEL_TIMEOUT": str(_MODEL_SECONDS),
                }
                settings = {
                    "SAMPLE_BANK_URL": f"http://{bank.address}/{name}",
                    "CHAOS_ORDERS": str(self.orders),
                }
                settings |= token if role == "apply" else asks
                self._add_worker(name, role, keys, ["--app", careless_app.__name__], settings)
        await self._start_the_rest()

    async def _start_the_rest(self):
        rest = [child for name, child in self._children.items() if name not in self._up]
        for child in rest:
            child.start()
        await asyncio.to_thread(children.wait_until_ready, rest)
        self._up.update(self._children)

    def _add_worker(self, name, role, keys, arguments, settings):
        ready = self.folder / "ready" / name
        arguments = [self._entry, "worker", "--role", role, "--ready-file", str(ready), *arguments]
        settings = settings | {
            # Apply's replicas share a host, so that each is sure to get some of the plans.
            "FOUREYES_ADDRESS": self.address(WORKER_HOST, role if role == "apply" else name),
            "FOUREYES_TOKEN": keys.worker(role),
        }
        self._add(name, [*arguments, "--drain-seconds", "3"], settings, ready)

    def _add(self, name, arguments, settings, ready):
        environment = {key: value for key, value in os.environ.items() if not key.startswith(_FOREIGN)}
        path = os.pathsep.join(filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")]))
        environment |= {"PYTHONPATH": path, "no_proxy": "*", **settings}
        log = self.folder / "logs" / f"{name}.log"
        self._children[name] = children.ChildProcess(
            name, arguments, environment, self.folder, log, self._group, ready
        )

    def _kill_all(self):
        for child in self._children.values():
            child.finish(deadline=0)
