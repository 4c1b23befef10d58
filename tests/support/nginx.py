"""Debian's nginx on loopback, with the configuration that docs/reference/deployment.md gives."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from foureyes_local.deployment.first_secrets import make_secrets
from tests.support.ports import free_port

_PAGE = Path(__file__).parents[2] / "docs/reference/deployment.md"
_AROUND = """
daemon off;
master_process off;
pid {folder}/nginx.pid;
events {{}}
http {{
    log_format brief '$status $uri';
    access_log {folder}/access.log brief;
    {temporary}
    {settings}
    {servers}
}}
"""


class Nginx:
    """Its addresses and certificates are known before it runs, since what is behind it needs them."""

    def __init__(self, folder):
        self._program = shutil.which("nginx", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
        if self._program is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("nginx is not installed")
        self._folder = folder
        make_secrets(folder, [["nginx"], ["host1"]], [])
        self.authority = folder / "ca/ca.pem"
        self.host_tls = {"tls_cert": folder / "host1-tls/cert.pem", "tls_key": folder / "host1-tls/key.pem"}
        self._web, self._api, self.address = (f"127.0.0.1:{free_port()}" for _ in range(3))
        self.url, self.api_url = f"https://{self._web}", f"https://{self._api}"

    @contextmanager
    def running(
        self, host, console="http://127.0.0.1:1", *, api="http://127.0.0.1:1", settings="", status=None
    ):
        """Given a `status`, it answers every gRPC call with that."""
        [servers] = re.findall(r"^```nginx\n(.*?)^```", _PAGE.read_text(), re.M | re.S)
        for documented, here in {
            "listen 443": f"listen {self._web}",
            "listen 8443": f"listen {self._api}",
            "http://127.0.0.1:8082": api,
            "listen 50443": f"listen {self.address}",
            "http://127.0.0.1:8080": console,
            "127.0.0.1:50051": host,
            "/etc/nginx/tls": f"{self._folder}/nginx-tls",
            "/etc/nginx/foureyes-ca.pem": str(self.authority),
            "grpc_pass": f"return {status}; grpc_pass" if status else "grpc_pass",
        }.items():
            assert documented in servers
            servers = servers.replace(documented, here)
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        temporary = " ".join(f"{it}_temp_path {self._folder}/{it};" for it in kinds)
        file, pid = self._folder / "nginx.conf", self._folder / "nginx.pid"
        file.write_text(
            _AROUND.format(folder=self._folder, temporary=temporary, settings=settings, servers=servers)
        )
        pid.unlink(missing_ok=True)
        (self._folder / "access.log").write_text("")
        with subprocess.Popen([self._program, "-e", "stderr", "-c", file]) as process:
            try:
                while not pid.exists():  # it is written once the ports are open
                    with pytest.raises(subprocess.TimeoutExpired):
                        process.wait(0.02)
                yield
            finally:
                process.kill()

    def ended(self):
        """The status and path of each request that has ended since it started."""
        return (self._folder / "access.log").read_text().splitlines()
