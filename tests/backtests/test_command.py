"""`foureyes backtest` on a dev stack, over a thousand runs of the sample."""

import json
import shutil
from pathlib import Path

import pytest

from foureyes import BlockingClient
from foureyes_agents import Draft
from foureyes_examples import limit_change
from tests.backtests.drafts import changes, free_up_to, request
from tests.cli.conftest import clean_environment, stack  # noqa: F401
from tests.cli.shell import answer, assert_one_sentence, run, said

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

AMOUNTS = [6_000 + 20 * it for it in range(1_000)]
BROKEN = """import copy
from foureyes import App
from foureyes_examples import limit_change
async def plan(*inputs):
    return None.Ann
app = App()
app.skills += map(copy.copy, limit_change.app.skills)
app.add_workflow(limit_change.flow.definition())
next(it for it in app.skills if it.name == "propose").function = plan
"""


def copy_of_the_sample(folder, threshold):
    shutil.copytree(Path(limit_change.__file__).parent, package := folder / "my_draft")
    for path in package.glob("*.py"):
        text = path.read_text().replace("foureyes_examples.limit_change", "my_draft")
        path.write_text(text.replace("usd(10_000)", f"usd({threshold})"))
    with (package / "__init__.py").open("a") as file:
        file.write("print('An app may talk.')\n")


def test_a_changed_threshold_names_exactly_the_runs_that_cross_it(stack, tmp_path):  # noqa: F811
    with BlockingClient(stack.address, stack.tokens["acme/maker"]) as maker:
        runs = dict(
            zip(maker.submit_many("limit-change", map(request, range(1_000), AMOUNTS)), AMOUNTS, strict=True)
        )
        assert {maker.wait(it).state for it in runs} == {"finished", "waiting"}

    copy_of_the_sample(tmp_path, 15_000)
    command = "backtest limit-change --app my_draft --as acme/auditor"
    report = json.loads(run(command, "--json", cwd=tmp_path).stdout)
    assert (report["runs"], report["apart"]) == (1_000, [])
    assert {it["run_id"] for it in report["changed"]} == {
        id for id, it in runs.items() if 10_000 < it <= 15_000
    }

    with BlockingClient(stack.address, stack.tokens["acme/auditor"]) as auditor:
        stricter = auditor.backtest(Draft(free_up_to(8_000), "limit-change"))
        assert changes(stricter) == {id: "people" for id, it in runs.items() if 8_000 < it <= 10_000}
        assert len(auditor.list_runs(workflow="limit-change")) == 1_000

    with BlockingClient(stack.address, stack.tokens["acme/admin"]) as admin:
        proposal = admin.publish_workflow(free_up_to(15_000).workflows[0]).run_id
    done = run(f"{command} --sample 20 --noise --report r.html --attach {proposal}", cwd=tmp_path)
    assert " of 20 runs would change." in done.stdout and "None of 20 runs would change." in done.stdout
    assert done.stderr.endswith(f"attached to the proposal {proposal}.\n")
    assert "<svg" in (tmp_path / "r.html").read_text()
    assert "acme/auditor tried the proposed version." in said(f"gates list --run {proposal} --as acme/admin2")
    assert answer(f"runs show {proposal} --as acme/admin2")["state"] == "waiting"

    assert_one_sentence(run(command.replace("auditor", "admin"), cwd=tmp_path), 1, "only an auditor")
    (broken := tmp_path / "broken.py").write_text(BROKEN)
    place = f"at 'plan' with AttributeError ({broken}, line 5): 'NoneType' object has no attribute 'Ann'"
    for app, current, whose, changed in (
        ("broken", "my_draft", "The draft", (3, 0)),
        ("foureyes_examples.limit_change", "broken", "The current app", (0, 3)),
    ):
        both = command.replace("my_draft", f"{app} --current-app {current}")
        done = run(both, "--sample", "3", "--json", cwd=tmp_path)
        report = json.loads(done.stdout)
        assert (report["changed_runs"], report["noise"]["changed_runs"]) == changed
        assert done.stderr.count(f"{whose} fails {place}") == done.stderr.count(" fails ") == 1
        assert "Ann" not in done.stdout and "broken.py" not in done.stdout
    broken.write_text("\nNone.Ann")
    assert_one_sentence(run(command.replace("my_draft", "broken"), cwd=tmp_path), 1, "broken.py, line 2")

    for options, status, cause in (
        (f"--attach {next(iter(runs))}", 1, "not an open proposal"),
        ("--report none/r.html", 1, "cannot be written"),
        ("--budget lots", 2, "--budget takes an amount"),
    ):
        assert_one_sentence(run(f"{command} {options}", cwd=tmp_path), status, cause)
