"""A backtest's report, for a terminal."""

from typing import TYPE_CHECKING

from foureyes_cli.output import terminal

if TYPE_CHECKING:
    from foureyes.backtest.report import AttachedBacktest, Backtest

_SHOWN = 20
_ADVICE = {
    "masked": "Masked runs can be tried with --unmask.",
    "no_model": "Set FOUREYES_MODEL or OPENAI_API_KEY here, as for a worker.",
    "budget": "Raise --max-tokens or --budget, or try a --sample.",
    "refused": "`foureyes doctor` checks the model's settings.",
}
_STYLES = {"bad": "bold red", "wait": "bold yellow", "good": "bold green"}


def _verdict(report: "Backtest") -> list[terminal.Span]:
    from foureyes.backtest import wording

    return [(wording.verdict(report), _STYLES[wording.tone(report)]), " ", wording.caveat(report)]


def print_report(report: "Backtest") -> None:
    from foureyes.backtest import wording

    terminal.line(*_verdict(report))
    for title, counts, labels in (
        ("CHANGE", report.differences, wording.DIFFERENCES),
        ("COUNTED APART", report.causes, wording.CAUSES),
    ):
        terminal.table(
            [title, "RUNS"], ([it, f"{count:,}"] for it, count in wording.labelled(counts, labels))
        )
    for cause in sorted(report.causes.keys() & _ADVICE):
        terminal.line((_ADVICE[cause], "dim"))
    terminal.table(
        ["RUN", "AS IT WAS", "WITH THE DRAFT"],
        (
            [
                (it.run_id, "red" if "unchecked" in it.differences else ""),
                "; ".join(wording.course(it.before)),
                "; ".join(
                    [
                        *(wording.DIFFERENCES[name] for name in it.differences if name in ("plan", "output")),
                        *wording.course(it.after, it.step, it.error),
                    ]
                ),
            ]
            for it in report.changed[:_SHOWN]
        ),
    )
    if report.changed_runs > _SHOWN:
        terminal.line((f"These are the first {_SHOWN}. --report and --json have more.", "dim"))
    terminal.line(wording.cost(report.model))
    if report.model.calls and not report.model.cost:
        terminal.line(("Set FOUREYES_PRICES here, as for a host, to be told the cost.", "dim"))
    if noise := report.noise:
        terminal.line(
            ("With the current version: ", "bold"), wording.verdict(noise), " ", wording.caveat(noise)
        )
        terminal.line(wording.cost(noise.model))


def print_attached(attached: "list[AttachedBacktest]") -> None:
    from foureyes.backtest import wording

    for it in wording.gravest_first(attached):
        _print_one(it)


def _print_one(it: "AttachedBacktest") -> None:
    version = (
        ("the proposed version", "") if it.is_exact else ("another version than is proposed", "bold red")
    )
    found = _verdict(it.report) if it.report else [("It has been altered or removed.", "bold red")]
    terminal.line(("  backtest: ", "bold"), f"{it.attached_by} tried ", version, ". ", *found)
