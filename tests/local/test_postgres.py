import asyncio
import os
import signal
import stat
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import asyncpg
import pytest

from foureyes.errors import Conflict, Unavailable
from foureyes_local import postgres_binaries
from foureyes_local.postgres import PrivatePostgres
from foureyes_local.postgres_user import ServerUser
from tests.support.blocking import until

OWNER = """
import pathlib, sys
from foureyes_local.postgres import PrivatePostgres
with PrivatePostgres(pathlib.Path(sys.argv[1]) if sys.argv[1:] else None) as postgres:
    print(postgres.url, postgres.pid, flush=True)
    sys.stdin.read()
"""


def query(url: str, *statements: str) -> object:
    async def run() -> object:
        connection = await asyncpg.connect(url)
        try:
            return [await connection.fetchval(statement) for statement in statements][-1]
        finally:
            await connection.close()

    return asyncio.run(run())


def socket_folder(url: str) -> Path:
    return Path(parse_qs(urlsplit(url).query)["host"][0])


@contextmanager
def owner_process(*folder: Path) -> Iterator[tuple[subprocess.Popen[str], str, int]]:
    command = [sys.executable, "-c", OWNER, *folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as owner:
        url, pid = owner.stdout.readline().split()
        yield owner, url, int(pid)


@pytest.fixture(scope="module")
def server() -> Iterator[PrivatePostgres]:
    with PrivatePostgres() as postgres:
        yield postgres


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """A database under a private parent, on a path with spaces that is too long for a socket."""
    parent = tmp_path_factory.mktemp("home")
    parent.chmod(0o700)
    folder = parent / "it's a folder, with spaces" / ("long" * 30)
    with PrivatePostgres(folder) as postgres:
        query(postgres.url, "CREATE TABLE notes (note text)")
    yield folder
    postgres.discard()


@pytest.mark.parametrize(
    ("setting", "value"),
    [("fsync", "on"), ("synchronous_commit", "on"), ("server_encoding", "UTF8"), ("listen_addresses", "")],
)
def test_the_server_is_durable_and_off_the_network(server, setting, value):
    assert query(server.url, f"SHOW {setting}") == value


def test_only_its_own_user_can_reach_the_socket(server):
    folder = socket_folder(server.url).stat()
    assert stat.S_IMODE(folder.st_mode) == 0o700
    assert folder.st_uid != 0


def test_a_terminals_interrupt_does_not_reach_the_server(server):
    assert os.getsid(server.pid) != os.getsid(0)


def test_asyncpg_and_psql_accept_the_url_of_any_database(server):
    name = "a b/c?d"
    query(server.url, f'CREATE DATABASE "{name}"')
    psql = postgres_binaries.find_binaries(ServerUser()) / "psql"
    statement = "SELECT current_database()"
    assert query(server.url_for(name), statement) == name
    assert (
        subprocess.check_output([psql, "-XAtc", statement, server.url_for(name)], text=True).strip() == name
    )


@pytest.mark.long
def test_a_throwaway_leaves_nothing_whatever_the_environment(tmp_path, monkeypatch):
    awkward = tmp_path / ("long name " * 12)
    awkward.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(awkward))
    monkeypatch.setenv("PGPORT", "1")
    with PrivatePostgres() as postgres:
        data, pid = Path(query(postgres.url, "SHOW data_directory")), postgres.pid
    postgres.stop()
    assert not data.parent.exists()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@pytest.mark.long
def test_a_folder_keeps_its_data_and_url_and_its_parents_stay_private(folder):
    postgres = PrivatePostgres(folder)
    with postgres:
        url = postgres.url
        query(url, "INSERT INTO notes VALUES ('kept')")
    with postgres:
        assert query(url, "SELECT count(*) FROM notes WHERE note = 'kept'") == 1
    assert stat.S_IMODE(folder.parents[1].stat().st_mode) == 0o700


def test_the_server_outlives_the_thread_that_started_it(folder):
    postgres = PrivatePostgres(folder)
    thread = threading.Thread(target=postgres.start)
    thread.start()
    thread.join()
    try:
        assert query(postgres.url, "SELECT 1") == 1
    finally:
        postgres.stop()


def test_a_second_owner_is_refused_and_the_first_carries_on(folder):
    with PrivatePostgres(folder) as first:
        for intrude in (PrivatePostgres(folder).start, PrivatePostgres(folder).discard):
            with pytest.raises(Conflict, match="in use by another"):
                intrude()
        assert query(first.url, "SELECT count(*) >= 0 FROM notes")


@pytest.mark.long
def test_kill_9_of_the_owner_ends_and_removes_a_throwaway():
    with owner_process() as (owner, url, _):
        owner.kill()
    until(lambda: not socket_folder(url).parent.exists())


@pytest.mark.long
@pytest.mark.parametrize("server_too", [False, True])
def test_commits_survive_kill_9(folder, server_too):
    with owner_process(folder) as (owner, url, pid):
        query(url, f"INSERT INTO notes VALUES ('{pid}')")
        if server_too:
            os.kill(pid, signal.SIGKILL)
        owner.kill()
    with PrivatePostgres(folder) as postgres:
        assert query(postgres.url, f"SELECT count(*) FROM notes WHERE note = '{pid}'") == 1


def test_a_failed_start_gives_postgress_reason_and_frees_the_folder(folder):
    overrides = folder / "cluster/data/postgresql.auto.conf"
    overrides.write_text("no_such_setting = 1\n")
    with pytest.raises(Unavailable, match="no_such_setting"):
        PrivatePostgres(folder).start()
    overrides.write_text("")
    with PrivatePostgres(folder) as postgres:
        assert query(postgres.url, "SELECT 1") == 1


def test_lost_data_is_never_replaced_by_an_empty_database(tmp_path):
    (tmp_path / "cluster").symlink_to(tmp_path / "unmounted")
    with pytest.raises(Unavailable, match="which is gone"):
        PrivatePostgres(tmp_path).start()


def test_data_of_another_version_names_the_version_to_install():
    with pytest.raises(Unavailable, match="Install Postgres 99"):
        postgres_binaries.find_binaries(ServerUser(), major=99)


def test_a_pg_config_with_no_server_is_an_error_that_names_the_way_out(tmp_path, monkeypatch):
    (tmp_path / "pg_config").write_text(f"#!/bin/sh\necho '{tmp_path}'\n")
    (tmp_path / "pg_config").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(postgres_binaries, "_DEBIAN", tmp_path)
    monkeypatch.setattr(postgres_binaries, "_EMBEDDED", "not_installed")
    with pytest.raises(Unavailable, match=r"apt install postgresql.*`embedded` extra"):
        PrivatePostgres().start()
