"""The commands and snippets of the README and the docs, run as a reader would run them."""

import os
import re
import shlex
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from foureyes_local.postgres import PrivatePostgres

ROOT = Path(__file__).parent.parent
RUNNABLE = ["autogen", "agentchat", "testing", "reconcile", "graphs", "yaml", "controls"]


def follow(page, folder):
    """Save each Python block under the name in its first line, and run each shell line. Gives those run."""
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    ran = []
    with ExitStack() as stacks:
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
            if language in ("python", "yaml"):
                (folder / re.match(r"# (\w+\.\w+)\n", block)[1]).write_text(block)
            for line in block.splitlines() if language == "sh" else []:
                words = shlex.split(line, comments=True)
                if words[0] == "make":  # this test is itself under make, and the demo has its own
                    assert re.search(rf"^{words[1]}:", (ROOT / "Makefile").read_text(), re.M)
                elif words[:2] == ["foureyes", "dev"]:
                    stacks.close()
                    start_dev(words, folder, environment, stacks)
                elif words[0] != ".":
                    done = subprocess.run(
                        line, shell=True, cwd=folder, env=environment, capture_output=True, text=True
                    )
                    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
                    assert line.partition("# prints: ")[2] in done.stdout, done.stdout
                    ran.append(line)
    return ran


def start_dev(words, folder, environment, stacks):
    home = folder / (words[words.index("--dir") + 1] if "--dir" in words else ".foureyes")
    free_port = [] if "--port" in words else ["--port", "0"]
    dev = subprocess.Popen([*words, *free_port], cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    stacks.callback(PrivatePostgres(home / "postgres").discard)
    stacks.callback(dev.wait, 60)
    stacks.callback(dev.terminate)
    while not (home / "dev.json").exists():
        assert dev.poll() is None
        time.sleep(0.05)


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", *(f"docs/{it}.md" for it in RUNNABLE)])
def test_a_page_works_as_written(page, tmp_path):
    assert follow(ROOT / page, tmp_path)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda it: it.name
)
def test_every_link_between_pages_leads_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
