"""Runs a compose file as local processes, with no container engine.

    with Compose(project / "compose.yaml", tmp_path) as stack:
        stack.up()                                   # builds, and returns when all are healthy or done
        token = stack.run("setup", "cat", "/keys/admin/token")
        address = stack.address(50051)               # where that published port is here
        stack.up(scale={"execute": 2})
        stack.containers["host1"][0].kill()          # or .stop(), .execute(...), .log

Each service has its own command, environment, health check and dependencies, sees only the volumes that it
mounts, and can name only the services with which it shares a network. What is wrong raises `DeploymentFault`.
`variables` stands for the shell's, and `images` is a dict in which several stacks can share their builds.
It also holds what a FROM may name: `images={"foureyes:1": Image.build(dockerfile, context, folder)}`.

It knows what a Dockerfile builds (see image.py) and the `postgres` image. It does not apply users,
capabilities, memory limits or restart policies.
"""

import itertools
import re
import secrets
import shutil
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import yaml

from foureyes_local.postgres_user import ServerUser
from tests.support.compose_file import read_services
from tests.support.containers import Container, PostgresContainer
from tests.support.image import DeploymentFault, Image
from tests.support.ports import free_port

_APPLIED = {"build", "image", "command", "environment", "depends_on", "healthcheck", "profiles", "ports"}
_APPLIED |= {"networks", "network_mode", "volumes", "tmpfs", "read_only", "stop_grace_period"}
_FOR_THE_ENGINE = {"init", "cap_drop", "security_opt", "restart", "mem_limit", "shm_size", "logging"}
_ADDRESS = re.compile(r"(?<![\w.-])(0\.0\.0\.0|127\.0\.0\.1|[a-z][\w-]*):(\d{2,5})\b")
# Loopback, spelled so that foureyes does not know it, and asks for TLS as it would on 0.0.0.0.
_EVERYWHERE = "127.1"
_START_SECONDS = 180


class Compose:
    def __init__(self, file, folder, *, profiles=(), variables=None, images=None):
        self._file, self._folder, self._images = file, folder, {} if images is None else images
        self._all = read_services(file, variables)
        self.services = {
            name: it
            for name, it in self._all.items()
            if "profiles" not in it.keys or set(profiles) & set(it.keys["profiles"])
        }
        self.containers = defaultdict(list)
        self._numbers = itertools.count()
        self._ports = {}
        self._databases = Path(tempfile.gettempdir(), f"compose-{secrets.token_hex(6)}")

    def __enter__(self):
        ServerUser.choose().make_passage(self._databases)
        for name in yaml.safe_load(self._file.read_text()).get("volumes") or {}:
            self.volume(name).mkdir(parents=True)
        return self

    def __exit__(self, *_):
        for containers in reversed(self.containers.values()):
            for container in containers:
                container.kill()
        shutil.rmtree(self._databases)

    def volume(self, name):
        return self._folder / "volumes" / name

    def address(self, published):
        [service] = [it for it in self.services.values() if published in it.published]
        return self.address_of(service.name, service.published[published])

    def address_of(self, name, port):
        """Where the other containers of its networks reach a service."""
        return f"127.0.0.1:{self._port(name, port)}"

    def up(self, *names, scale=None, needs=True):
        """Start what is not running, of these services and what they need, or of all. Jobs run again."""
        waiting = self._with_needs(names or self.services) if needs else set(names)
        for name in waiting:
            self._image(self.services[name])
        starting, ready, deadline = {}, set(), time.monotonic() + _START_SECONDS
        while waiting or starting:
            for name in [it for it in waiting if not needs or self._may_start(it, starting, ready)]:
                waiting.remove(name)
                starting[name] = self._start(name, (scale or {}).get(name))
            for name, containers in list(starting.items()):
                starting[name] = [it for it in containers if not self._is_ready(it, deadline)]
                if not starting[name]:
                    del starting[name]
                    ready.add(name)
            time.sleep(0.5)

    def replace(self, name):
        """Stop each of a service's containers in turn, and wait until a new one is healthy in its place."""
        for number, container in enumerate(self.containers[name]):
            container.stop()
            if container.process.returncode:
                raise container.fault(f"stopped with status {container.process.returncode}")
            new = self.containers[name][number] = self._create(name, number)
            new.start()
            deadline = time.monotonic() + _START_SECONDS
            while not self._is_ready(new, deadline):
                time.sleep(0.5)

    def run(self, name, *command):
        """As `docker compose run --rm --no-deps` does. Gives the output."""
        container = self._create(name, "run")
        status, output = container.execute(*command)
        if status:
            raise container.fault(f"ran {' '.join(command)}, which said: {output}")
        container.check_writes()
        return output

    def _with_needs(self, names):
        found = set(names)
        for name in names:
            if missing := self.services[name].needs.keys() - self.services.keys():
                raise DeploymentFault(f"The service {name} depends on {min(missing)}, which is not started.")
            found |= self._with_needs(self.services[name].needs)
        return found

    def _may_start(self, name, starting, ready):
        for need, condition in self.services[name].needs.items():
            if condition == "service_healthy" and not self.services[need].health_check:
                raise DeploymentFault(
                    f"The service {name} waits on the health of {need}, which has no check."
                )
            if need not in ready and not (condition == "service_started" and need in starting):
                return False
        return True

    def _start(self, name, count):
        containers = self.containers[name]
        count = count or len(containers) or 1
        if count > 1 and self.services[name].published:
            raise DeploymentFault(f"The service {name} publishes a port, and so cannot be scaled.")
        while len(containers) > count:
            containers.pop().stop()
        for number in range(count):
            if number == len(containers) or not containers[number].is_running:
                containers[number : number + 1] = [self._create(name, number)]
                containers[number].start()
        return list(containers)

    def _is_ready(self, container, deadline):
        """A service with no health check is a job, unless it has a restart policy."""
        check, status = container.service.health_check, container.process.poll()
        is_job = not check and container.service.keys.get("restart", "no") == "no"
        if status is not None and (status or not is_job):
            raise container.fault(f"exited with status {status}")
        failed, said = container.execute(*check) if check else (is_job and status is None, "")
        if failed and time.monotonic() > deadline:
            raise container.fault(f"is not ready: {said}")
        if not failed:
            container.check_writes()
        return not failed

    def _image(self, service):
        if unknown := service.keys.keys() - _APPLIED - _FOR_THE_ENGINE:
            raise DeploymentFault(f"The service {service.name} has {min(unknown)}, which is not known here.")
        if service.keys.get("image", "").startswith("postgres:"):
            return None
        if not (build := service.keys.get("build")):
            raise DeploymentFault(f"The service {service.name} has an image that cannot be run here.")
        build = {"context": build} if isinstance(build, str) else build
        context = (self._file.parent / build.get("context", ".")).resolve()
        dockerfile = context / build.get("dockerfile", "Dockerfile")
        if dockerfile not in self._images:
            folder = self._folder / f"image-{next(self._numbers)}"
            self._images[dockerfile] = Image.build(
                dockerfile, context, folder, build.get("args"), self._images
            )
        return self._images[dockerfile]

    def _create(self, name, replica):
        service, root = self.services[name], self._folder / f"{name}-{next(self._numbers)}"
        sources = {
            it.source: self.volume(it.source) if it.is_volume else self._file.parent / it.source
            for it in service.mounts
        }
        localize = partial(self._localize, service, replica)
        if image := self._image(service):
            return Container(service, root, image, sources, localize)
        return PostgresContainer(
            service, root, sources, localize, self._databases / name, self._port(name, 5432)
        )

    def _localize(self, service, replica, words):
        own = " ".join([*service.command, *service.environment.values()])

        def port_of_its_own(port):
            is_open = re.search(rf"0\.0\.0\.0(:| --port ){port}\b", own)
            return self._port(service.name if is_open and not replica else (service.name, replica), int(port))

        def local(address):
            name, port = address.groups()
            if name in ("0.0.0.0", "127.0.0.1", "localhost"):
                return f"{name}:{port_of_its_own(port)}"
            if name not in self._all or not service.networks & self._all[name].networks:
                raise DeploymentFault(f"The service {service.name} shares no network with {name}.")
            return self.address_of(name, int(port))

        return [
            str(port_of_its_own(word))
            if before == "--port"
            else _ADDRESS.sub(local, word).replace("0.0.0.0", _EVERYWHERE)
            for before, word in itertools.pairwise(["", *words])
        ]

    def _port(self, owner, port):
        if (owner, port) not in self._ports:
            self._ports[owner, port] = free_port()
        return self._ports[owner, port]
