"""How fast `foureyes verify` is, and in how much memory. It prints JSON, a line for each size.

    python benchmarks/verify.py [--records 100000 1000000] [--report]

A dev stack makes real limit-change runs: with no vote, with one and with two. They are repeated under new ids
and salts, chained again, and signed with a new key. The time includes the command's start-up.
"""

import argparse
import json
import multiprocessing
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import ZIP_DEFLATED, ZipFile

if TYPE_CHECKING:
    from foureyes.records import Record

HASH = re.compile(rb"[0-9a-f]{64}")


def record_runs(path: Path) -> list[str]:
    from foureyes import BlockingClient
    from foureyes_local.dev_stack import DevStack

    with DevStack(None) as stack:

        def client(name: str) -> BlockingClient:
            return BlockingClient(stack.address, stack.tokens[f"acme/{name}"])

        run_ids = []
        with client("maker") as maker, client("auditor") as auditor:
            for votes, amount in enumerate(("6,000", "20,000", "50,000")):
                text = f"Increase daily transfer limit for account 1234{votes} to ${amount}."
                run_ids.append(run_id := maker.submit("limit-change", text))
                maker.wait(run_id)
                for number in range(1, votes + 1):
                    [gate] = maker.list_gates(run_id)
                    with client(f"checker{number}") as checker:
                        checker.vote(
                            gate.gate_id, "approve", digest=gate.digest, reason="Confirmed by phone."
                        )
                assert maker.result(run_id).stop_reason == "approved"
            auditor.export(path)
    return run_ids


def repeated(run: Sequence["Record"]) -> Iterator["Record"]:
    from foureyes.records import Record, line_hash, payload_digest

    old_id, new_id = str(run[0].run_id).encode(), secrets.token_hex(13)[:25].encode()
    hashes: dict[bytes, bytes] = {}
    for record in run:
        salt, body = secrets.token_bytes(16), record.body.replace(old_id, new_id)
        if body:
            hashes[record.fields["payload_digest"].encode()] = payload_digest(salt, body).encode()
        line = HASH.sub(lambda it: hashes.get(it[0], it[0]), record.line.replace(old_id, new_id))
        hashes[line_hash(record.line).encode()] = line_hash(line).encode()
        yield Record(line, salt, body)


def build(folder: Path, sizes: Sequence[int]) -> None:
    from foureyes.evidence import bundle, merkle
    from foureyes.evidence.notes import Checkpoint
    from foureyes_agents.auditing import signing

    run_ids = record_runs(folder / "real.zip")
    signing.rotate(folder)
    with bundle.Bundle(folder / "real.zip") as real:
        originals = list(real.records())
    runs = cycle([[it for it in originals if it.run_id == run_id] for run_id in run_ids])
    for size in sizes:
        tree, records = merkle.Frontier(), originals
        names = bundle.RECORDS, bundle.PAYLOADS[bundle.RECORDS], bundle.HINTS
        with (
            open(folder / names[0], "wb") as lines,
            open(folder / names[1], "wb") as payloads,
            open(folder / names[2], "wb") as hints,
        ):
            while tree.size < size:
                for record in records:
                    tree.add(leaf := merkle.leaf_hash(record.line))
                    lines.write(record.line + b"\n")
                    hints.write(leaf[: bundle.HINT_BYTES])
                    if bundle.names_payload(record.line):
                        payloads.write(bundle.payload_line(record) + b"\n")
                records = list(repeated(next(runs)))
        with (
            ZipFile(folder / "real.zip") as source,
            ZipFile(folder / f"{size}.zip", "w", ZIP_DEFLATED, compresslevel=3) as target,
        ):
            target.writestr(bundle.CHECKPOINT, signing.sign(folder, Checkpoint("acme", tree.size, tree.root)))
            for name in source.namelist():
                if name in names:
                    target.write(folder / name, name)
                elif name != bundle.CHECKPOINT:
                    target.writestr(name, source.read(name))


def measure(folder: Path, size: int, report: bool) -> dict[str, float]:
    path = folder / f"{size}.zip"
    command = [
        sys.executable,
        "-m",
        "foureyes_cli",
        "verify",
        path,
        "--key",
        folder / "witness.pub",
        "--json",
    ]
    command += ["--report", folder / "report.html", "--runs", folder / "runs.csv"] if report else []
    began = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    seconds, cpu = time.monotonic() - began, usage.ru_utime + usage.ru_stime
    if status or (verdict := json.loads(output))["approved"] != verdict["runs"]:
        sys.exit("The bundle did not verify in full, so there is nothing to measure.")
    return {
        "records": verdict["records"],
        "runs": verdict["runs"],
        "bundle_mb": round(path.stat().st_size / 1e6, 1),
        "seconds": round(seconds, 2),
        "cpu_seconds": round(cpu, 2),
        "records_per_s": round(verdict["records"] / seconds),
        "records_per_cpu_s": round(verdict["records"] / cpu),
        "peak_mb": round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--report", action="store_true", help="also write the HTML report and the CSV")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        # A child's peak memory starts from its parent's, so this process imports and builds nothing.
        builder = multiprocessing.get_context("spawn").Process(
            target=build, args=(Path(name), options.records)
        )
        builder.start()
        builder.join()
        if builder.exitcode:
            sys.exit("The bundles could not be built.")
        for size in options.records:
            print(json.dumps(measure(Path(name), size, options.report)), flush=True)


if __name__ == "__main__":
    main()
