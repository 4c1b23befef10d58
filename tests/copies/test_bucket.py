"""Copies in MinIO, which enforces object lock, and the commands that read them."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing, suppress

import httpx
import pytest

from foureyes import Unavailable
from foureyes.evidence.notes import Checkpoint, text_of
from foureyes.places import open_place
from foureyes_agents.auditing.copier import Copier
from foureyes_agents.auditing.destinations import Stamper
from foureyes_agents.auditing.outbox import Outbox
from tests.support.bundles import forged, member
from tests.support.ports import free_port

IS_EXPECTED = shutil.which("minio") or (os.environ.get("CI") and shutil.which("micromamba"))
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not IS_EXPECTED, reason="needs minio")]
USER, PASSWORD = "keeper", "keeper-secret"
RETENTION = (
    "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule><DefaultRetention>"
    "<Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention></Rule></ObjectLockConfiguration>"
)


def s3(method, path, *words):
    signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{USER}:{PASSWORD}", "--noproxy", "*"]
    signed += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
    url = f"{os.environ['AWS_ENDPOINT_URL']}/{path}"
    return subprocess.check_output(["curl", "-sSi", "-X", method, *signed, *words, url], text=True)


@pytest.fixture
def minio(tmp_path_factory, monkeypatch):
    address = f"127.0.0.1:{free_port()}"
    for name in [it for it in os.environ if it.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {"ENDPOINT_URL": f"http://{address}", "ACCESS_KEY_ID": USER, "SECRET_ACCESS_KEY": PASSWORD}
    for name, value in (settings | {"REGION": "us-east-1"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    folder = tmp_path_factory.mktemp("minio")
    own = {"ROOT_USER": USER, "ROOT_PASSWORD": PASSWORD, "BROWSER": "off", "UPDATE": "off"}
    environment = {"HOME": str(folder), **{f"MINIO_{name}": value for name, value in own.items()}}
    words = [shutil.which("minio") or "minio", "server", "--quiet", "--address", address, folder / "data"]
    with subprocess.Popen(words, env=environment | {"PATH": os.environ["PATH"]}) as server:
        try:
            while True:
                assert server.poll() is None
                with suppress(httpx.TransportError):
                    if httpx.get(f"http://{address}/minio/health/cluster", trust_env=False).is_success:
                        break
                time.sleep(0.05)
            assert "200 OK" in s3("PUT", "open")
            assert "200 OK" in s3("PUT", "locked", "-H", "x-amz-bucket-object-lock-enabled: true")
            assert "200 OK" in s3("PUT", "locked?object-lock=", "--data-binary", RETENTION)
            yield server
        finally:
            server.kill()


async def test_a_locked_bucket_keeps_its_copies_and_an_open_one_is_named(minio, desk, authority):
    path, volume = await desk.export(), desk.system.witness
    checkpoint = Checkpoint.parse(text_of(member(path, "checkpoint").decode()))

    def one_round(url):
        with closing(Outbox(volume, url)) as outbox:
            copier = Copier(outbox, open_place(url), Stamper(authority.url, authority.root))
            return copier.round([checkpoint])["acme"]

    def command(bundle, url, *words):
        given = ["--key", volume / "witness.pub", "--copies", url, "--stamp-cert", authority.root, *words]
        words = [sys.executable, "-m", "foureyes_cli", "verify", bundle, *given]
        return subprocess.run(words, capture_output=True, text=True)

    assert "no object lock" in one_round("s3://open").copy_fault
    done = command(path, "s3://open", "--strict")
    assert done.returncode == 1 and "no object lock" in done.stdout and "extends 1 of 1" in done.stdout
    assert "NoSuchBucket" in one_round("s3://absent").copy_fault

    url = "s3://locked/a/prefix"
    assert one_round(url) == (checkpoint.size, checkpoint.size, "", "")
    done = command(path, url, "--strict", "--json")
    found = json.loads(done.stdout)["copies"]
    assert (done.returncode, found["extended"], found["dates"]["stamped"]) == (0, 1, checkpoint.size)
    other = forged(path, volume, lambda records: [*records[:-1], records[-1] | {"worker": "another"}])
    assert [it.rule for it in desk.verify(other, copies=url).failures] == ["split"]

    bucket = open_place(url)
    name = min(it.name for it in bucket.files("checkpoints-1/acme"))
    before = bucket.read(name, 1_000)
    assert not bucket.create(name, b"other")
    version = s3("GET", f"locked/a/prefix/{name}").lower().partition("x-amz-version-id: ")[2].split()[0]
    assert "WORM protected" in s3("DELETE", f"locked/a/prefix/{name}?versionId={version}")
    assert bucket.read(name, 1_000) == before

    minio.kill()
    minio.wait()
    assert "cannot be used" in one_round(url).copy_fault
    with pytest.raises(Unavailable, match="cannot be used"):
        desk.verify(path, copies=url)
