"""`foureyes init`, and the walk that starts from it."""

import re
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from foureyes.errors import Conflict
from foureyes_local.scaffold.writing import write_app
from tests.cli.new_app import readme_of
from tests.cli.reader import Reader, blocks
from tests.cli.shell import answer, assert_one_sentence, run
from tests.support.scripted_model import ScriptedModel, says

ROOT = Path(__file__).parents[2]


def compose_of(folder):
    write_app(folder)
    return yaml.safe_load((folder / "compose.yaml").read_text())


def test_any_folders_name_gives_a_project_name_of_its_own(tmp_path):
    odd = [
        "Mon Café",
        "mon café",
        "日本",
        "中国",
        "-x",
        "123",
        "no",
        "a: $b\n#'\"",
        "x" * 200,
        "foureyes",
        "\udcff",
    ]
    names = [compose_of(tmp_path / it)["name"] for it in ["my-app", *odd]]
    assert names[0] == "my-app"
    assert all(re.fullmatch("[a-z0-9]+([_-][a-z0-9]+)*", it) and len(it) <= 40 for it in names), names
    assert len({*names, "foureyes"}) == len(names) + 1  # which is the name of deploy/compose.yaml's


@pytest.mark.parametrize("make", [lambda it: it.write_text("mine"), lambda it: it.symlink_to("nowhere")])
def test_nothing_is_written_if_one_file_is_there_already(tmp_path, make):
    make(tmp_path / "pytest.ini")
    with pytest.raises(Conflict, match=r"already has pytest\.ini, so nothing was written"):
        write_app(tmp_path)
    assert [it.name for it in tmp_path.iterdir()] == ["pytest.ini"]


def test_nothing_fetches_foureyes_by_name_and_no_blank_is_left(tmp_path):
    text = "".join((tmp_path / it).read_text() for it in write_app(tmp_path))
    assert set(re.findall(r"pip install (\S)(\S)", text)) == {('"', ".")}
    assert re.findall(r"^FROM (.*)", text, re.M) == [f"localhost/foureyes:{version('foureyes')}"]
    assert not re.search("__[A-Z]+__", text)


def test_the_readmes_first_commands_are_those_that_getting_started_runs(tmp_path):
    walk = (ROOT / "docs" / "getting-started.md").read_text()
    commands = [it.partition("  #")[0] for it in readme_of(tmp_path)[0]]
    assert commands
    assert [it for it in commands if f"\n{it}" not in walk] == []


def test_each_service_has_only_its_own_secrets_and_no_worker_can_reach_postgres(tmp_path):
    compose = compose_of(tmp_path)
    services = compose["services"]

    def having(key, name):
        return {
            service
            for service, it in services.items()
            if any(re.match(name, each) for each in it.get(key, ()))
        }

    assert compose["networks"]["database"] == {"internal": True}
    assert having("networks", "database") == {"postgres", "migrate", "host", "setup"}
    assert having("networks", "console") == {"host", "console"}
    assert having("networks", "api") == {"host", "api"}
    assert having("environment", "OPENAI|FOUREYES_MODEL") == {"execute"}
    assert {it: having("volumes", f"{it}:") for it in compose["volumes"] if it != "ca"} == {
        **{f"{role}-key": {role, "setup"} for role in ("execute", "apply", "audit")},
        "admin-key": {"setup"},
        "ledger": {"apply"},
        "witness": {"audit"},
        "host-tls": {"secrets", "host"},
        "console-secret": {"secrets", "console"},
        "database-key": {"secrets", "postgres", "migrate"},
        "host-database-key": {"secrets", "migrate", "host", "setup"},
        "postgres-data": {"postgres"},
        "archives": {"host"},
    }
    assert all(port.startswith("127.0.0.1:") for it in services.values() for port in it.get("ports", ()))
    ours = [it for it in services.values() if "build" in it]
    assert all(it["read_only"] and it["cap_drop"] == ["ALL"] for it in ours)


@pytest.mark.slow
def test_the_command_lists_what_it_wrote_and_refuses_in_a_sentence(tmp_path):
    written = answer("init", tmp_path / "a b" / "c")
    assert sorted(written["files"]) == sorted(it.name for it in Path(written["folder"]).iterdir())
    assert {".gitignore", ".dockerignore"} < set(written["files"])
    assert_one_sentence(run("init", cwd=written["folder"]), 1, "nothing was written")
    assert_one_sentence(run("init app.py", cwd=written["folder"]), 1, "app.py cannot be used")


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_getting_started_ends_with_the_readers_own_workflow_tested_and_running(tmp_path):
    waiver = {"account": "12345", "fee": {"amount": "35.00", "currency": "USD"}, "ground": "our_error"}
    printed = ""
    with (
        ScriptedModel(says(waiver)) as model,
        Reader(tmp_path, MODEL="scripted", URL=model.base_url) as reader,
    ):
        for language, block in blocks(ROOT / "docs" / "getting-started.md"):
            if language == "python":
                reader.save(block)
            else:
                printed += "".join(map(reader.type, block.splitlines()))
    assert re.findall(r"^  model: (\w+)", printed, re.M) == ["none", "scripted"]
    assert "charged account 12345" in str(model.requests[0].messages)
    assert reader.type("python -c 'import ledger; print(ledger.entries())'").strip() == str(
        ["Paid 120.00 USD for order 1042", "Waived 35.00 USD on account 12345"]
    )
