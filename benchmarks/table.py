"""What `make bench` prints: every measure that has a target. Nothing else should be running.

    python benchmarks/table.py [compare in_flight tenants fairness memory idle endurance]

Each part runs in a process of its own. All of them take about 90 minutes, of which `endurance` is most.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_SCRIPTS = {
    "compare": ["compare.py"],
    **{it: ["load.py", it] for it in ("in_flight", "tenants", "fairness", "memory", "idle")},
    "endurance": ["endurance.py"],
}
_Row = tuple[str, str, str, bool]
"""The measure, its figure, its target, and whether that is met."""


def _at_least(measure: str, value: float, target: float, form: str) -> _Row:
    return measure, form.format(value), f"{form.format(target)} or more", value >= target


def _under(measure: str, value: float, target: float, form: str) -> _Row:
    return measure, form.format(value), f"under {form.format(target)}", value < target


def _rows(part: str, it: Any) -> Iterator[_Row]:
    match part:
        case "compare":
            rate = {name: it["foureyes"]["runs_per_s"] / each["runs_per_s"] for name, each in it.items()}
            faster = min(rate["dbos"], rate["langgraph"])
            yield _at_least(
                "runs/s against the faster of in-process DBOS and LangGraph", faster, 4, "{:.1f}x"
            )
            yield _at_least(
                "runs/s against DBOS with a queue between steps", rate["dbos_queue"], 12, "{:.1f}x"
            )
            yield _at_least("runs/s against AutoGen's gRPC runtime", rate["autogen"], 1.5, "{:.2f}x")
            latency = it["foureyes"]["p50_ms"] / it["dbos"]["p50_ms"]
            yield _under("one run's p50 against in-process DBOS", latency, 1.5, "{:.2f}x")
        case "in_flight":
            yield _at_least(
                "5,000 steps of 1 s in flight, against the best", it["share_of_best"], 0.8, "{:.0%}"
            )
        case "endurance":
            yield _at_least("runs/s with 1,000,000 runs and 100,000 gates stored", it["share"], 0.8, "{:.0%}")
        case "tenants":
            yield _at_least("runs/s over 1,000 tenants, against one", it["share"], 0.7, "{:.0%}")
        case "fairness":
            yield _under("a quiet tenant's p99 beside 10,000 queued runs", it["p99_ms"], 250, "{:.0f} ms")
        case "memory":
            yield _under("the host's memory with 100,000 runs queued", it["host_mb"], 300, "{:.0f} MB")
            yield _under("a worker's", it["worker_mb"], 200, "{:.0f} MB")
        case "idle":
            yield _under("an idle stack, of a core", it["share_of_a_core"], 0.02, "{:.1%}")


def main(parts: list[str]) -> None:
    if unknown := set(parts) - _SCRIPTS.keys():
        raise SystemExit(f"There is no part {min(unknown)!r}. The parts are {', '.join(_SCRIPTS)}.")
    rows: list[_Row] = []
    for part in parts or _SCRIPTS:
        script, *arguments = _SCRIPTS[part]
        done = subprocess.run(
            [sys.executable, Path(__file__).with_name(script), *arguments], stdout=subprocess.PIPE
        )
        if done.returncode:
            rows.append((part, "failed", "", False))
        else:
            print(done.stdout.decode(), end="", flush=True)
            rows += _rows(part, json.loads(done.stdout)[part])
    print("\n| measure | figure | target | met |\n| --- | --- | --- | --- |")
    for *cells, is_met in rows:
        print(f"| {' | '.join(cells)} | {'yes' if is_met else 'no'} |")
    if any(figure == "failed" for _, figure, _, _ in rows):
        raise SystemExit(1)


if __name__ == "__main__":
    main(sys.argv[1:])
