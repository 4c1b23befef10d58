"""Titles and searches, once runs have left the database."""

import pytest

from tests.search.conftest import open_branch


@pytest.mark.long
async def test_archived_runs_are_found_and_told_as_before_but_for_their_titles_in_lists(vault):
    branch = await open_branch(vault.system)
    run = await branch.approved(await branch.ask("12345 500", key="k", references=["customer=9"]))
    rollback = await branch.rolled_back(run)
    await branch.operator.halt(workflow="case", reason="A look.")
    texts = ["12345", "9", "k", "checker2", "Limit-Change", run.run_id, run.run_id[:14], "67890"]

    async def answers():
        await vault.sealed()
        runs = [await branch.maker.get_run(it.run_id) for it in (run, rollback)]
        return [
            [await branch.found(it) for it in texts],
            await branch.found("9", reference="account=12345"),
            [(it.title, it.rolled_back_by) for it in runs],
            [it.rolled_back_by for it in await branch.maker.list_runs()],
            [it.line async for it in vault.auditor.search(workflow="case")],
        ]

    before = await answers()
    await vault.archive()
    assert await vault.live() == set()
    assert await answers() == before
    assert [len(it) for it in before[0]] == [2, 2, 1, 1, 1, 1, 1, 0]
    assert before[3] == [None, rollback.run_id]
    assert len(before[4]) == 2
    assert set((await branch.titles()).values()) == {None}
