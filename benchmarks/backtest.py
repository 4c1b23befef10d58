"""How long `foureyes backtest` takes over runs of the sample, with another threshold. It prints JSON.

    python benchmarks/backtest.py [--runs 1000]

The time and the memory are the whole command's, from its start. The readings need Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from foureyes import BlockingClient
from foureyes_local.dev_stack import DevStack

_OLD, _NEW = 10_000, 15_000
_DRAFT = f"""
import json
from foureyes import App, Definition
from foureyes_examples import limit_change

app = App()
app.skills += limit_change.app.skills
text = limit_change.flow.definition().canonical().decode().replace('"{_OLD}.00"', '"{_NEW}.00"')
app.add_workflow(Definition.from_data(json.loads(text)))
"""


def main(runs: int) -> None:
    amounts = [6_000 + it % 1_000 * 20 for it in range(runs)]
    texts = (
        f"Set the daily limit of account {10_000 + at % 9_000} to ${it:,}." for at, it in enumerate(amounts)
    )
    with DevStack(None) as stack, TemporaryDirectory() as folder:
        with BlockingClient(stack.address, stack.tokens["acme/maker"]) as maker:
            ids = [maker.wait(it).run_id for it in maker.submit_many("limit-change", texts)]
        Path(folder, "draft.py").write_text(_DRAFT)
        words = ["backtest", "limit-change", "--app", "draft", "--as", "acme/auditor", "--json"]
        command = [sys.executable, "-m", "foureyes_cli", *words, "--dir", str(stack.folder)]
        began = time.monotonic()
        with Path(folder, "report.json").open("w+") as output:
            *_, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=output).pid, 0)
            seconds = time.monotonic() - began
            report = json.loads(Path(output.name).read_text())
    crossing = {id for id, it in zip(ids, amounts, strict=True) if _OLD < it <= _NEW}
    if {it["run_id"] for it in report["changed"]} != crossing or report["apart"]:
        sys.exit("It did not name exactly the runs that cross the threshold, so there is nothing to measure.")
    figures = {
        "seconds": seconds,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_mb": usage.ru_maxrss / 1e3,
    }
    print(
        json.dumps(
            {"runs": runs, "changed": len(crossing)} | {name: round(it, 1) for name, it in figures.items()}
        )
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    main(**vars(parser.parse_args()))
