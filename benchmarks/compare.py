"""Measures some systems back to back, several times, and gives their medians. Each gets a fresh Postgres.

    python benchmarks/compare.py [--rounds 3] steps dbos

A peer is installed at its first use, in an environment of its own under .peers/.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

from foureyes_local import ports
from foureyes_local.postgres import PrivatePostgres

_PEERS = Path(__file__).parent / "peers"
_ENVIRONMENTS = Path(__file__).parents[1] / ".peers"
_OWN = {
    "steps": "-m foureyes_cli bench",
    "agent": "-m foureyes_cli bench --work agent --runs 3000",
    "steps_prose": "-m foureyes_cli bench --prose --latency-runs 1",
    "agent_prose": "-m foureyes_cli bench --prose --latency-runs 1 --work agent --runs 3000",
    "one_host": "cost.py",
    "two_hosts": "cost.py --hosts 2",
    "many_tenants": "cost.py --tenants 1000 --seconds 20",
}
_COMMANDS = {
    "dbos": "peer_dbos.py {url} 1000 --procs 2",
    "dbos_agent": "peer_dbos_agent.py {url} 400 --procs 2",
    "dbos_queue": "peer_dbos.py {url} 600 --procs 2 --mode chain --concurrency 50 --poll 0.1"
    " --latency-runs 0",
    "langgraph": "peer_langgraph.py {url} 1000 --procs 2",
    "autogen": "peer_autogen.py {address} 2000 --concurrency 256",
}


def _python(requirements: str) -> Path:
    folder = _ENVIRONMENTS / requirements
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        install = ["install", "--quiet", "--requirement", _PEERS / f"{requirements}.txt"]
        subprocess.run([folder / "bin" / "pip", *install], check=True, stdout=sys.stderr)
        (folder / "installed").touch()
    return folder / "bin" / "python"


def _peer(name: str) -> Any:
    python = _python("autogen" if name == "autogen" else "requirements")
    with ports.reserve(0) as free:
        address = f"{ports.LOOPBACK}:{free.getsockname()[1]}"
    own = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with PrivatePostgres() as postgres:
        words = [word.format(url=postgres.url, address=address) for word in _COMMANDS[name].split()]
        done = subprocess.run([python, *words], cwd=_PEERS, env=own, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"The peer {name} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def _own(name: str) -> Any:
    command = [sys.executable, *_OWN[name].split(), "--json"]
    return json.loads(subprocess.check_output(command, cwd=_PEERS.parent))


def compare(systems: Sequence[str], rounds: int) -> dict[str, dict[str, float]]:
    rows: dict[str, list[Any]] = {name: [] for name in systems}
    for _ in range(rounds):
        for name, each in rows.items():
            each.append(_own(name) if name in _OWN else _peer(name))
            print(f"{name}: {json.dumps(each[-1])}", file=sys.stderr, flush=True)
    measures = ("runs_per_s", "p50_ms", "p99_ms", "bytes_per_run")
    return {
        name: {it: median(row[it] for row in each) for it in measures if it in each[0]}
        for name, each in rows.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="+", choices=[*_OWN, *_COMMANDS])
    parser.add_argument("--rounds", type=int, default=3)
    print(json.dumps({"compare": compare(**vars(parser.parse_args()))}))
