"""A request that is given as JSON and files."""

import codecs
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from foureyes.codec import payloads
from foureyes.errors import InvalidInput
from foureyes_cli.client_command import Invocation
from foureyes_cli.usage import WrongUsage

InputOption = Annotated[
    str | None,
    typer.Option("--input", metavar="JSON", help="The request as JSON, or @FILE, or @- for stdin."),
]
FileOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--file", metavar="NAME=PATH", help="Upload a file as this field. Repeat a name for a list."
    ),
]


async def structured_request(cli: Invocation, document: str | None, files: Sequence[str] | None) -> Any:
    request = {} if document is None else read_json(document, "--input")
    paths: dict[str, list[Path]] = {}
    for option in files or ():
        name, _, path = option.partition("=")
        if not (name and path):
            raise WrongUsage(f"--file takes NAME=PATH, such as invoices=march.csv, and not {option!r}.")
        if not isinstance(request, dict) or name in request:
            raise WrongUsage(f"With --file, --input must be a JSON object that has no field {name!r}.")
        paths.setdefault(name, []).append(Path(path).expanduser())
    for name, each in paths.items():
        uploaded = [await cli.client.upload(path) for path in each]
        request[name] = uploaded if len(uploaded) > 1 else uploaded[0]
    return request


def read_json(document: str, option: str) -> Any:
    if document.startswith("@"):
        with sys.stdin.buffer if document == "@-" else open(document[1:], "rb") as file:
            return payloads.parse(file.read().removeprefix(codecs.BOM_UTF8), option.removeprefix("--"))
    try:
        return payloads.parse(document.encode(), f"value of {option}")
    except InvalidInput as error:
        advice = (
            "For plain text, leave out --input." if option == "--input" else "Text needs its double quotes."
        )
        raise WrongUsage(f"{error} {advice}") from None
