"""A gateway's file as an app: each tool is a workflow of one call, or of a gate and an effect."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from foureyes.errors import InvalidInput
from foureyes.skills.upstream import TOOL_ERROR
from foureyes.workflow.actions import is_code
from foureyes.workflow.app import App
from foureyes.workflow.definition import Approval, Definition, GateNode, TierTable
from foureyes.workflow.document import Document, Place, read_document
from foureyes.workflow.files import read_model
from foureyes.workflow.mcp.address import Address
from foureyes.workflow.mcp.fields import check_rule, check_sensitive
from foureyes.workflow.mcp.server import McpServer
from foureyes.workflow.parts import REQUEST, SUBJECT, Data, Duration, FieldPath, Person, Retry, SkillName

_CALL, _GATE = "call", "approval"
_READS = Retry(attempts=2, backoff="100ms")
"""A caller is waiting, and can ask again."""


class Free(Data):
    free: Literal[True]
    name: SkillName | None = None
    timeout: Duration | None = None


class Gated(Approval):
    name: SkillName | None = None
    timeout: Duration | None = None
    currency: FieldPath | None = None


def _rule(given: Any) -> Any:
    if not isinstance(given, dict) and not (isinstance(given, str) and given.lower() == "free"):
        raise ValueError("a tool's rule is `free`, or a gate such as {group: risk}")
    if isinstance(given, dict) and given.get("quorum") == 0:
        raise ValueError("a gate needs from 1 to 100 people. For none, write `free`, or use tiers")
    return given if isinstance(given, dict) else {"free": True}


class Server(Data):
    command: tuple[str, ...] = ()
    url: str = ""
    env: dict[str, str] = {}  # noqa: RUF012  (pydantic copies it)
    headers: dict[str, str] = {}  # noqa: RUF012
    tools: dict[str, Annotated[Any, BeforeValidator(_rule)]] = Field(min_length=1)


class Gateway(Data):
    format: Literal[1] = 1
    owner: Person
    sensitive: tuple[str, ...] = ()
    servers: dict[str, Server] = Field(min_length=1)


class _GatewayApp(App):
    def definitions(self) -> list[Definition]:
        """Its file's names of fields are held to the tools' schemas too."""
        definitions = super().definitions()
        for definition in definitions:
            if isinstance(gate := definition.nodes[0], GateNode):
                check_rule(definition.name, gate, definition.input_schema)
        tools = [
            it for each in definitions for node in each.nodes for it in getattr(node, "mcp", {}).values()
        ]
        check_sensitive(definitions[0].sensitive, tools)
        return definitions


def load_gateway(path: str | Path) -> App:
    """The app that a gateway's file stands for. No server is reached until it is published or run."""
    try:
        document = read_document(path)
    except OSError as error:
        raise InvalidInput(f"The gateway's file {path} cannot be read: {error.strerror}.") from None
    gateway, app, folder = read_model(Gateway, document), _GatewayApp(), Path(path).absolute().parent
    for name, it in gateway.servers.items():
        place: tuple[str, ...] = ("servers", name)
        rules = {tool: _read(document, (*place, "tools", tool), rule) for tool, rule in it.tools.items()}
        try:
            server = McpServer(Address(name, it.command, it.url, it.env, it.headers, folder), app.effect)
            for tool, rule in rules.items():
                place = ("servers", name, "tools", tool)
                _forward(app, gateway, server, tool, rule)
        except InvalidInput as error:
            raise InvalidInput(f"{document.where(place)}: {error}") from None
    return app


def _read(document: Document, place: Place, rule: dict[str, Any]) -> Free | Gated:
    return (
        read_model(Free, document, place, rule)
        if "free" in rule
        else read_model(Gated, document, place, rule)
    )


def _forward(app: App, gateway: Gateway, server: McpServer, tool: str, rule: Free | Gated) -> None:
    upstream = server._upstream(tool, rule.name)
    name = upstream.name.lower().lstrip("_-0123456789")
    if name == "get_run" or any(it.name == name for it in app.workflows):
        raise InvalidInput(f"The name '{name}' is taken. Give this tool another `name`.")
    flow = app.workflow(name, owner=gateway.owner, input=dict[str, Any], sensitive=gateway.sensitive)
    flow._head["forwards"] = _CALL
    if isinstance(rule, Free):
        skill = app.skill(role="execute", name=upstream.name)(upstream.checked_call)
        skill._upstream = upstream
        call = flow.step(skill, name=_CALL, retry=_READS, timeout=rule.timeout, on_failure="stop")
        flow.stop(TOOL_ERROR, after=call, when=f"{_CALL}.isError")
        return
    effect = app.effect(name=upstream.name)(upstream.call)
    effect._upstream = upstream
    flow._add("gate", _GATE, [], subject=REQUEST, **_on_request(rule))
    flow.step(effect, name=_CALL, timeout=rule.timeout)


def _on_request(rule: Gated) -> dict[str, Any]:
    """A rule names the tool's arguments as they are, or as fields of `subject` as its conditions do."""

    def moved(field: str) -> str:
        return f"{REQUEST}.{field.removeprefix(f'{SUBJECT}.')}"

    if rule.may_lower:
        raise InvalidInput("`may_lower` is not for a gateway, whose caller expects the call that it made.")
    gate = rule.model_dump(include=set(Approval.model_fields))
    if isinstance(rule.quorum, TierTable):
        gate["quorum"]["field"] = moved(rule.quorum.field)
    currency = rule.currency and (rule.currency if is_code(rule.currency) else moved(rule.currency))
    return gate | {"amount": rule.amount and moved(rule.amount), "currency": currency}
