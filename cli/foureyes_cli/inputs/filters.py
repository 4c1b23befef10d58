"""Options that narrow a search."""

from datetime import datetime
from typing import Annotated

import typer

from foureyes.text.times import read_moment
from foureyes_cli.usage import WrongUsage

Start = Annotated[str | None, typer.Option("--from", metavar="TIME", help="From this date or time, in UTC.")]
End = Annotated[str | None, typer.Option("--to", metavar="TIME", help="Up to, and without, this one.")]
Workflow = Annotated[str, typer.Option(metavar="NAME", help="Only this workflow's.")]
StopReason = Annotated[str, typer.Option(metavar="REASON", help="Only of runs that ended so.")]
Principal = Annotated[str, typer.Option(metavar="NAME", help="Only those that they requested or voted in.")]
Reference = Annotated[str, typer.Option(metavar="NAME=VALUE", help="Only about this, such as account=12345.")]
Before = Annotated[str, typer.Option(metavar="RUN", help="Only of older runs than this: the next page.")]


def moment(text: str | None, option: str) -> datetime | None:
    return read_moment(text, option, WrongUsage)
