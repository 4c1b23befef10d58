"""What `make bench` prints: every measure, beside its target. Nothing else should be running.

    python benchmarks/table.py [--rounds 3] [PART ...]

The parts are dbos, hosts, tenants, prose, peers, fairness, memory, idle, turns, waiting, cases, gateway,
signed, archiving and endurance. Each has its own process. All take about 145 minutes.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_SCRIPTS = {
    "dbos": "compare.py --rounds {rounds} steps dbos agent dbos_agent",
    "hosts": "compare.py --rounds {rounds} one_host two_hosts",
    "tenants": "compare.py --rounds 1 one_host many_tenants",
    "prose": "compare.py --rounds 1 steps_prose agent_prose",
    "peers": "compare.py --rounds {rounds} steps langgraph dbos_queue autogen",
    **{it: f"load.py {it}" for it in ("fairness", "memory", "idle")},
    **{it: f"long_agents.py {it}" for it in ("turns", "waiting")},
    "cases": "long_cases.py",
    "gateway": "gateway.py",
    "signed": "signed.py --rounds {rounds}",
    "archiving": "archiving.py",
    "endurance": "endurance.py",
}
_WORKS = {"steps": "four steps", "agent": "the agent's run"}
_PEERS = {
    "langgraph": "LangGraph",
    "dbos_queue": "DBOS with a queue between steps",
    "autogen": "AutoGen's gRPC runtime",
}
_Row = tuple[str, str, str, bool | None]
"""The measure, its figure, its target, and whether that is met. Some have no target."""


def _at_least(measure: str, value: float, target: float, form: str) -> _Row:
    return measure, form.format(value), f"{form.format(target)} or more", value >= target


def _under(measure: str, value: float, target: float, form: str) -> _Row:
    return measure, form.format(value), f"under {form.format(target)}", value < target


def _at_most(measure: str, value: float, target: float, form: str) -> _Row:
    return measure, form.format(value), f"{form.format(target)} or less", value <= target


def _rows(part: str, it: Any) -> Iterator[_Row]:
    def ratio(system: str, other: str, measure: str = "runs_per_s") -> float:
        return float(it[system][measure] / it[other][measure])

    match part:
        case "dbos":
            pairs = {"steps": "dbos", "agent": "dbos_agent"}
            for work, peer in pairs.items():
                yield _at_least(f"runs/s against DBOS, {_WORKS[work]}", ratio(work, peer), 4, "{:.2f}x")
            for work, peer in pairs.items():
                latency = ratio(work, peer, "p50_ms")
                yield _at_most(f"one run's p50 against DBOS, {_WORKS[work]}", latency, 1.5, "{:.2f}x")
            for work, target in (("steps", 13.5), ("agent", 26.5)):
                size = it[work]["bytes_per_run"] / 1000
                yield _at_most(f"bytes stored for a run, {_WORKS[work]}", size, target, "{:.1f} KB")
        case "hosts":
            yield _at_least(
                "runs/s with two hosts, against one", ratio("two_hosts", "one_host"), 0.9, "{:.0%}"
            )
        case "tenants":
            share = ratio("many_tenants", "one_host")
            yield _at_least("runs/s over 1,000 tenants, against one", share, 0.7, "{:.0%}")
        case "prose":
            for work, name in _WORKS.items():
                size = it[f"{work}_prose"]["bytes_per_run"] / 1000
                yield f"bytes stored with English text, {name}", f"{size:.1f} KB", "", None
        case "peers":
            for peer, name in _PEERS.items():
                yield f"runs/s against {name}", f"{ratio('steps', peer):.2f}x", "", None
        case "endurance":
            yield _at_least("runs/s with 1,000,000 runs and 100,000 gates stored", it["share"], 0.8, "{:.0%}")
        case "fairness":
            yield _under("a quiet tenant's p99 beside 10,000 queued runs", it["p99_ms"], 250, "{:.0f} ms")
        case "memory":
            yield _under("the host's memory with 100,000 runs queued", it["host_mb"], 300, "{:.0f} MB")
            yield _under("a worker's", it["worker_mb"], 200, "{:.0f} MB")
        case "turns":
            yield _at_most("bytes stored for an agent of 100 turns, against 10", it["ratio"], 12, "{:.1f}x")
        case "waiting":
            yield _at_least("agents waiting at an action's gate", it["waiting_steps"], 10_000, "{:,}")
            yield _at_most("steps that workers hold meanwhile", it["leased_steps"], 0, "{:,}")
            yield "the host's memory", f"{it['host_mb']} MB", "", None
            yield "their worker's", f"{it['worker_mb']} MB", "", None
            yield "a new run's p50 beside them", f"{it['new_run_p50_ms']} ms", "", None
        case "cases":
            waiting = f"an idle host with {it['waiting']:,} runs waiting, of a core"
            yield _under(waiting, it["idle_share"]["host"], 0.02, "{:.1%}")
            yield "Postgres meanwhile", f"{it['idle_share']['postgres']:.1%}", "", None
            yield _at_most(
                f"firing {it['timers']:,} timers of one instant", it["fired_seconds"], 30, "{:.1f} s"
            )
        case "signed":
            yield _at_least(
                "runs/s of the agent's run when it is signed", ratio("signed", "unsigned"), 0.8, "{:.0%}"
            )
            share = ratio("signed", "unsigned", "verified_per_s")
            yield _at_least("the speed of `verify` with a trust file", share, 0.5, "{:.0%}")
        case "archiving":
            yield _under(
                "the database's growth for a run, with archiving", it["bytes_per_run"], 300, "{:.0f} bytes"
            )
        case "gateway":
            yield _under("what the gateway adds to a free call's p50", it["added_p50_ms"], 25, "{:.1f} ms")
        case "idle":
            yield _under("an idle stack, of a core", it["share_of_a_core"], 0.02, "{:.1%}")


def main(parts: list[str], rounds: int) -> None:
    if unknown := set(parts) - _SCRIPTS.keys():
        raise SystemExit(f"There is no part {min(unknown)!r}. The parts are {', '.join(_SCRIPTS)}.")
    rows: list[_Row] = []
    for part in parts or _SCRIPTS:
        script, *arguments = _SCRIPTS[part].format(rounds=rounds).split()
        done = subprocess.run(
            [sys.executable, Path(__file__).with_name(script), *arguments], stdout=subprocess.PIPE
        )
        if done.returncode:
            rows.append((part, "failed", "", False))
        else:
            print(done.stdout.decode(), end="", flush=True)
            [figures] = json.loads(done.stdout).values()
            rows += _rows(part, figures)
    print("\n| measure | figure | target | met |\n| --- | --- | --- | --- |")
    for *cells, is_met in rows:
        print(f"| {' | '.join(cells)} | {'' if is_met is None else 'yes' if is_met else 'no'} |")
    if any(figure == "failed" for _, figure, _, _ in rows):
        raise SystemExit(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--rounds", type=int, default=3, help="of dbos, hosts and peers")
    main(**vars(parser.parse_args()))
