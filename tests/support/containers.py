"""A service's container, played by a local process that has a folder for its root."""

import shutil
import signal
import subprocess
from pathlib import Path

from foureyes_local.postgres_binaries import find_binaries
from foureyes_local.postgres_user import ServerUser
from tests.support.image import DeploymentFault, rooted


class Container:
    """`localize` turns the addresses in a list of words into those on loopback.

    The root has the image's files and links to the volumes. A read-only volume is a copy. Nothing stops a
    write to that or to a read-only root, and `check_writes` tells of it afterwards.
    """

    _STOP = signal.SIGTERM

    def __init__(self, service, root, image, sources, localize):
        self.service, self.root, self._image, self._localize = service, root, image, localize
        self.log = root.with_suffix(".log")
        self.process = None
        self._writable = [self._path(it) for it in service.keys.get("tmpfs", [])]
        if image:
            shutil.copytree(image.root, root, symlinks=True)
        for mount in service.mounts:
            self._mount(mount, sources[mount.source])
        self._path("/tmp").mkdir(parents=True, exist_ok=True)
        self._before = self._fixed_files()

    def start(self, command=None):
        with self.log.open("ab") as log:
            self.process = self._spawn(command or self.service.command, log)

    @property
    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def execute(self, *command):
        """As `docker compose exec` does. Gives the exit status and the output."""
        with self._spawn(command, subprocess.PIPE) as process:
            try:
                output = process.communicate(timeout=60)[0].decode()
            finally:
                process.kill()
        return process.returncode, output

    def stop(self):
        """It must go within its grace period, and not because it was killed."""
        self.process.send_signal(self._STOP)
        try:
            self.process.wait(self.service.grace_seconds)
        except subprocess.TimeoutExpired:
            self.kill()
            raise self.fault("outlasted its stop_grace_period") from None
        self.check_writes()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def check_writes(self):
        if changed := self._fixed_files().items() ^ self._before.items():
            raise self.fault(f"wrote to /{min(changed)[0].relative_to(self.root)}, which is read-only")

    def fault(self, what):
        said = self.log.read_text()[-3000:] if self.log.exists() else ""
        return DeploymentFault(f"The service {self.service.name} {what}.\n{said}")

    def _path(self, inside):
        return self.root / inside.partition(":")[0].lstrip("/")

    def _mount(self, mount, source):
        if not source.exists():
            raise self.fault(f"mounts {mount.source}, which does not exist")
        place = self._path(mount.target)
        shutil.rmtree(place, ignore_errors=True)
        place.parent.mkdir(parents=True, exist_ok=True)
        if mount.mode == "ro":
            (shutil.copytree if source.is_dir() else shutil.copy)(source, place)
        elif self._image and mount.is_volume and not self._image.is_owned(mount.target):
            raise self.fault(f"cannot write to {mount.target}: the image's user owns no such folder")
        else:
            place.symlink_to(source)

    def _fixed_files(self):
        fixed = [self._path(it.target) for it in self.service.mounts if it.mode == "ro"]
        return {
            file: file.lstat().st_mtime_ns
            for folder in ([self.root] if self.service.keys.get("read_only") else fixed)
            for file in folder.rglob("*")
            if file.is_file() and not any(map(file.is_relative_to, self._writable))
            if not any(it.is_symlink() for it in file.parents if it.is_relative_to(self.root))
            if "__pycache__" not in file.parts
        }

    def _settings(self, defaults):
        given = defaults | self.service.environment
        return dict(zip(given, self._words(given.values()), strict=True))

    def _words(self, words):
        return [rooted(word, self.root) for word in self._localize(words)]

    def _spawn(self, command, output):
        # In a container, foureyes's default addresses are the container's own and not the machine's.
        defaults = {
            "FOUREYES_ADDRESS": "127.0.0.1:50051",
            "FOUREYES_LISTEN": "127.0.0.1:50051",
            "FOUREYES_CONSOLE_LISTEN": "127.0.0.1:8080",
            "FOUREYES_API_LISTEN": "127.0.0.1:8082",
            "HOME": "/nonexistent",
            "TMPDIR": "/tmp",
        }
        try:
            return subprocess.Popen(
                self._words(command),
                env=self._image.environment(self.root) | self._settings(defaults),
                cwd=self._path(str(self._image.workdir)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        except FileNotFoundError:
            raise self.fault(f"has no program {command[0]}") from None


class PostgresContainer(Container):
    """What the `postgres` image does with its settings, done with this machine's Postgres.

    Its user may not be ours, so its data is in `data`, a folder that that user can reach.
    """

    _STOP = signal.SIGINT  # the image's STOPSIGNAL

    def __init__(self, service, root, sources, localize, data, port):
        super().__init__(service, root, None, sources, localize)
        self._user, self._data, self._port = ServerUser.choose(), data, port
        self._binaries = find_binaries(self._user)
        if not any(it.target == "/var/lib/postgresql/data" for it in service.mounts):
            raise self.fault("keeps its data on no volume")

    def start(self, command=None):
        with self.log.open("ab") as log:
            if not self._data.exists():
                self._initialise(log)
            options = ["-p", str(self._port), "-h", "127.0.0.1", "-k", "", *self.service.command[1:]]
            self.process = self._user.spawn(
                [self._binaries / "postgres", "-D", self._data, *options], output=log
            )

    def kill(self):
        if self.is_running:
            self.process.send_signal(signal.SIGQUIT)  # which takes its children with it
            self.process.wait()

    def _initialise(self, log):
        settings = self._settings({"POSTGRES_USER": "postgres"})
        owner, file = settings["POSTGRES_USER"], Path(settings.get("POSTGRES_PASSWORD_FILE", "/nonexistent"))
        if not file.is_file():
            raise self.fault("has no POSTGRES_PASSWORD_FILE")
        self._user.make_private_folder(self._data)
        script = """
            "$1/initdb" -D "$2" -U "$3" -E UTF8 --auth scram-sha-256 --no-sync --pwfile "$4" &&
            echo "CREATE DATABASE \\"$5\\"" | "$1/postgres" --single -D "$2" postgres
        """
        password = self._data.with_suffix(".password")
        password.write_text(file.read_text())
        password.chmod(0o644)
        arguments = [self._binaries, self._data, owner, password, settings.get("POSTGRES_DB", owner)]
        if self._user.spawn(["/bin/sh", "-c", script, "sh", *arguments], output=log).wait():
            raise self.fault("could not make its database")

    def _spawn(self, command, output):
        env = {"PATH": f"{self._binaries}:/usr/bin:/bin", "PGPORT": str(self._port)}
        return subprocess.Popen(self._words(command), env=env, stdout=output, stderr=subprocess.STDOUT)
