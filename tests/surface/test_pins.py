import ast
import inspect
import json
import re
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from pydantic import create_model
from pydantic.fields import FieldInfo

import foureyes
from foureyes_api import openapi
from foureyes_cli import commands
from foureyes_console import server
from foureyes_host.api import measures
from foureyes_host.settings import HostSettings
from foureyes_protos import runs_pb2
from tests.surface import kinds, pins, python_names

ROOT = Path(__file__).parents[2]


def broken(kind):
    return pins.breaks(pins.read(kind), dict(kinds.KINDS[kind]()))


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_nothing_that_was_promised_is_gone_or_changed(kind):
    assert pins.read(kind)
    assert broken(kind) == [], "See docs/reference/compatibility.md."


@pytest.mark.parametrize("package", python_names.PACKAGES)
def test_a_type_checker_sees_the_names_that_a_package_exports(package):
    module = import_module(package)
    imports = [it for it in ast.walk(ast.parse(inspect.getsource(module))) if isinstance(it, ast.ImportFrom)]
    seen = [name.name for it in imports if it.module.startswith(f"{package}.") for name in it.names]
    assert sorted(set(seen) - {"exports"}) == module.__all__


def test_the_blocking_client_has_each_method_of_the_async_one_with_the_same_parameters():
    def parameters(kind):
        facts = python_names.of("client", kind)
        return {key: " " in key and value for key, value in facts if "__" not in key}

    assert parameters(foureyes.BlockingClient) == parameters(foureyes.Client)


def test_the_manual_and_a_new_app_import_only_public_names():
    template = ROOT / "local/foureyes_local/scaffold/app.template"
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md"), *template.glob("*.py")]
    imports = re.findall(r"^from (foureyes\S*) import (.+)", "\n".join(it.read_text() for it in pages), re.M)
    used = {f"{module}.{name}" for module, names in imports for name in names.split(", ")}
    assert "foureyes.App" in used
    public = {f"{it}.{name}" for it in python_names.PACKAGES for name in import_module(it).__all__}
    assert {it for it in used - public if not it.startswith("foureyes_examples.")} == set()


def changes(before, after):
    return pins.breaks(dict(python_names.of("it", before)), dict(python_names.of("it", after)))


async def coroutine(a, b=1, *, c=2): ...


@pytest.mark.parametrize(
    "after",
    [
        lambda a, b=1: None,
        lambda z, b=1, *, c=2: None,
        lambda a, z=0, b=1, *, c=2: None,
        lambda a, *, b=1, c=2: None,
        lambda a, /, b=1, *, c=2: None,
        lambda a, b=5, *, c=2: None,
        lambda a, b, *, c=2: None,
        lambda a, b=1, *, c=2, z: None,
        coroutine,
    ],
)
def test_a_signature_that_an_old_call_would_not_fit_is_noticed(after):
    assert changes(lambda a, b=1, *, c=2: None, after)


def test_optional_parameters_may_be_added():
    assert changes(lambda a, b=1, *, c=2: None, lambda a, b=1, y=0, *, z=0, c=2: None) == []


def test_a_model_may_gain_only_optional_fields_and_lose_none():
    before = create_model("It", a=(int, 1))
    assert changes(before, create_model("It", a=(int, 1), b=(int, 2))) == []
    assert changes(before, create_model("It", a=(int, 1), b=(int, ...))) == ["it b is new, and required"]
    assert changes(before, create_model("It", a=(int, 2))) == ["it a was `default 1`, and is `default 2`"]
    assert "it.a was `attribute`, and is gone" in changes(before, create_model("It"))


def test_a_result_may_gain_any_field_and_lose_none():
    def run(*names):
        return dataclass(
            type("Run", (), {"__annotations__": dict.fromkeys(names, int), "__module__": __name__})
        )

    assert changes(run("a"), run("b", "a")) == []
    assert changes(run("a", "b"), run("a")) == ["it.b was `attribute`, and is gone"]


def test_a_lost_export_or_method_is_noticed(monkeypatch):
    monkeypatch.setattr(foureyes, "__all__", [it for it in foureyes.__all__ if it != "usd"])
    monkeypatch.delattr(foureyes.Client, "submit")
    lost = {it.split()[0] for it in broken("python")}
    assert lost == {"foureyes.usd", "foureyes.Client.submit"}


def test_a_lost_command_or_flag_and_a_new_argument_are_noticed(monkeypatch):
    def verify(bundle: str, witness: str): ...

    kept = [it for it in commands.app.registered_commands if it.callback.__name__ not in ("halt", "verify")]
    monkeypatch.setattr(commands.app, "registered_commands", kept)
    commands.app.command()(verify)
    found = broken("commands")
    assert "foureyes halt was `command`, and is gone" in found
    assert "foureyes verify #2 is new, and required" in found
    assert any(it.startswith("foureyes verify --key was") for it in found)


def test_a_lost_page_is_noticed(monkeypatch):
    monkeypatch.setattr(server, "_PAGES", [it for it in server._PAGES if not it.__name__.endswith(".gates")])
    assert "/t/*/gates/* GET was `route`, and is gone" in broken("routes")


@pytest.mark.parametrize(
    "edit",
    [
        lambda file: file.service.pop(),
        lambda file: file.service[0].method.pop(),
        lambda file: setattr(file.service[0].method[0], "server_streaming", True),
        lambda file: file.message_type.pop(),
        lambda file: setattr(file.message_type[0].field[0], "name", "other"),
        lambda file: setattr(file.message_type[0].field[0], "number", 99),
        lambda file: setattr(file.message_type[0].field[0], "type_name", ".other.Type"),
        lambda file: next(it for it in file.message_type if it.enum_type).enum_type[0].value.pop(),
    ],
)
def test_a_proto_may_grow_but_not_change(edit):
    file = FileDescriptorProto.FromString(runs_pb2.DESCRIPTOR.serialized_pb)
    pinned = dict(kinds.of_proto(file))
    file.message_type[0].field.add(name="added", number=98, type="TYPE_STRING")
    assert pins.breaks(pinned, dict(kinds.of_proto(file))) == []
    edit(file)
    assert pins.breaks(pinned, dict(kinds.of_proto(file)))


@pytest.mark.parametrize(
    "edit",
    [
        lambda paths, _: paths.pop("/v1/inbox"),
        lambda paths, _: paths["/v1/runs"].pop("post"),
        lambda paths, _: paths["/v1/runs"]["post"]["responses"].pop("201"),
        lambda paths, _: paths["/v1/runs"]["get"]["parameters"].pop(0),
        lambda paths, _: paths["/v1/runs"]["get"]["parameters"][0].update(required=True),
        lambda _, schemas: schemas["RunStep"]["properties"].pop("name"),
        lambda _, schemas: schemas["Gate"]["properties"].update(quorum={"type": "string"}),
        lambda _, schemas: schemas["Vote"]["properties"]["choice"]["enum"].pop(),
        lambda _, schemas: schemas["Vote"]["required"].append("added"),
    ],
)
def test_the_http_api_may_grow_but_not_change(edit):
    document = json.loads(openapi.text())
    schemas = document["components"]["schemas"]
    schemas["Vote"]["properties"]["added"] = schemas["Run"]["properties"]["added"] = {"type": "string"}
    schemas["Run"]["required"].append("added")
    assert pins.breaks(pins.read("http"), dict(kinds.of_openapi(document))) == []
    edit(document["paths"], schemas)
    assert pins.breaks(pins.read("http"), dict(kinds.of_openapi(document)))


def test_a_lost_setting_a_changed_default_and_a_new_need_are_noticed(monkeypatch):
    monkeypatch.delitem(HostSettings.model_fields, "listen")
    monkeypatch.setitem(HostSettings.model_fields, "lease_seconds", FieldInfo(default=1))
    monkeypatch.setitem(HostSettings.model_fields, "region", FieldInfo())
    found = {it.split()[1] for it in broken("settings")}
    assert found == {"FOUREYES_LISTEN", "FOUREYES_LEASE_SECONDS", "FOUREYES_REGION"}


def test_a_lost_metric_is_noticed_with_its_labels(monkeypatch):
    monkeypatch.setattr(measures, "_OF_TENANTS", dict(measures._OF_TENANTS))  # or its order would change
    del measures._OF_TENANTS["audit_alarm"]
    assert broken("metrics") == [
        "foureyes_audit_alarm was `gauge`, and is gone",
        "foureyes_audit_alarm tenant was `label`, and is gone",
    ]


def test_a_migration_may_be_added_but_never_edited(monkeypatch, tmp_path):
    for file in kinds.MIGRATIONS.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    monkeypatch.setattr(kinds, "MIGRATIONS", tmp_path)
    pinned = dict(kinds.migrations())
    (tmp_path / "9999_more.sql").write_text("SELECT 1;")
    assert pins.breaks(pinned, dict(kinds.migrations())) == []
    with open(tmp_path / "0001_initial.sql", "a") as first:
        first.write("\n")
    assert [it.split()[0] for it in pins.breaks(pinned, dict(kinds.migrations()))] == ["0001_initial.sql"]


def test_recording_keeps_additions_and_refuses_to_forget(tmp_path):
    pins.write("kind", {"a": "def"}, tmp_path)
    grown = {"a": "def", "b": "def", "b x": "required"}
    assert pins.record("kind", grown, tmp_path) == []
    assert pins.record("kind", {"b": "def"}, tmp_path)
    assert pins.read("kind", tmp_path) == grown
