"""A workflow declares its schedules, in Python or in a file, and publishing it sets them."""

import pytest

from foureyes import Conflict, InvalidInput, load_workflow
from tests.cases.office import workflow


def nightly(skills, name="case", **options):
    flow = workflow(name)
    flow.step(skills.draft)
    options = {
        "cron": "30 2 * * *",
        "zone": "UTC",
        "owner": "night-desk",
        "input": {"case": "{{date}}"},
    } | options
    flow.schedule("nightly", **options)
    return flow


@pytest.mark.long
async def test_publishing_sets_replaces_and_removes_a_workflows_schedules(office, skills):
    change = await office.client("admin").set_rules(
        {"owners": {"tests": "acme/admin", "night-desk": "acme/checker1"}}
    )
    await office.client("admin2").second(change, reason="Yes.")
    change = await office.client("admin").publish_workflow(nightly(skills))
    assert await office.maker.list_schedules() == []
    await office.client("admin2").second(change, reason="Yes.")
    await office.local.advance(days=2)
    runs = await office.maker.list_runs(workflow="case")
    assert [it.requester for it in runs] == ["acme/checker1"] * 2

    await office.publish(nightly(skills, cron="0 3 * * MON"))
    assert [it.cron for it in await office.maker.list_schedules()] == ["0 3 * * MON"]
    with pytest.raises(Conflict, match="starts 'case' already"):
        await office.publish(nightly(skills, "other"))
    with pytest.raises(InvalidInput, match="schedule's input is not valid"):
        await office.publish(nightly(skills, input={"case": 5}))

    with pytest.raises(InvalidInput, match=r"The schedule 'nightly' of 'case'.*pay_at"):
        await office.publish(nightly(skills, input={"pay_at": "{{data}}"}))

    (plain := workflow()).step(skills.draft)
    await office.publish(plain)
    assert await office.maker.list_schedules() == []
    assert (await office.ending(runs[0].run_id))[1]["case"] == runs[0].key.partition("\t")[2][:10]


def test_a_files_schedule_is_checked_with_its_line(tmp_path):
    text = (
        "name: close\nowner: finance\nnodes: [{name: close, role: execute, skill: close}]\nschedules:\n"
        "  - {name: nightly, cron: 30 2 * * *, zone: Europe/Berlin, owner: finance, input: {rate: 0.5}}\n"
    )
    (file := tmp_path / "close.yaml").write_text(text)
    assert b'"input":{"rate":0.5}' in load_workflow(file).canonical()
    file.write_text(text.replace("Berlin", "Berln"))
    with pytest.raises(InvalidInput, match=r"the schedule 'nightly': .*Berln.*close\.yaml:5"):
        load_workflow(file)
