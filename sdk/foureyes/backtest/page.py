"""A backtest's report as HTML with no script, as a page that stands alone or for the console."""

from collections.abc import Callable
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from foureyes.backtest import wording
from foureyes.backtest.report import Backtest
from foureyes.text import charts
from foureyes.text.escaping import escape
from foureyes.text.wording import counted


def backtest_page(report: Backtest) -> str:
    """The report as an HTML page that stands alone."""
    return _templates().get_template("page.html").render(report=report, link=None)


def findings(report: Backtest, link: Callable[[str], str] | None) -> Markup:
    """`link` gives the address of a run's page, for a reader who may see runs."""
    return Markup(_templates().get_template("findings.html").render(report=report, link=link))


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("foureyes.backtest"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number="{:,}".format, counted=counted, visible=escape)
    environment.filters["when"] = lambda it: f"{it[:10]} {it[11:16]} UTC"
    environment.globals.update(words=wording, bars=lambda title, rows: Markup(charts.bars(title, list(rows))))
    return environment
