"""An archive that is lost or altered is reported, and stops nothing else."""

import pytest

from foureyes import Conflict, Unavailable
from tests.archives.test_erasing import SECRET, erase, is_in_place, pay_for
from tests.archives.test_faults import use_place
from tests.host.test_metrics import scrape  # noqa: F401

pytestmark = pytest.mark.slow


async def archived(vault, account):
    run = await pay_for(vault, account)
    return run.run_id, (await vault.archive()).archives[0].name


def damage(vault, name, how):
    """Gives what puts it back."""
    data = (path := vault.place / name).read_bytes()
    path.unlink()
    if how == "altered":
        path.write_bytes(data[:-1])
    use_place(vault, vault.place)
    return lambda: path.write_bytes(data)


@pytest.mark.parametrize("how", ["altered", "lost"])
async def test_others_are_made_and_reissued_and_its_erasure_is_done_once_it_is_back(vault, how):
    held = await pay_for(vault, "0", "held")
    hold = await vault.auditor.place_hold(run_id=held.run_id, reason="A dispute.")
    (first, name), (second, _) = await archived(vault, "1"), await archived(vault, "2")
    put_back = damage(vault, name, how)
    await vault.agree((await vault.system.client("acme/admin")).release_hold(hold.hold_id, reason="Over."))
    for run_id in (first, second):
        await erase(vault, run_id=run_id)
    await pay_for(vault, "3", "another")
    for _ in range(2):
        status = await vault.turns(minutes=3)
    assert name in status.fault and status.failing_since
    assert [it.awaits_reissue for it in status.archives] == [False, False, True]
    assert await vault.live() == {held.run_id}

    put_back()
    status = await vault.turns()
    assert (status.fault, status.to_reissue, await vault.live()) == (None, 0, set())
    assert not is_in_place(vault, SECRET)
    assert [it async for it in vault.auditor.records(first)][-1].event_type == "payloads.erased"
    await vault.history()


@pytest.mark.parametrize(("how", "error"), [("altered", Conflict), ("lost", Unavailable)])
async def test_what_a_reader_finds_is_a_fault_until_the_file_is_back(vault, scrape, how, error):  # noqa: F811
    run_id, name = await archived(vault, "1")
    put_back = damage(vault, name, how)
    with pytest.raises(error, match=name):
        await vault.auditor.get_run(run_id)
    assert name in (await vault.auditor.list_archives()).fault
    assert name in (await vault.turns()).fault and (await scrape())["archive_fault"] == 1
    put_back()
    assert ((await vault.turns()).fault, (await scrape())["archive_fault"]) == (None, 0)


async def test_while_the_place_is_gone_errors_say_what_it_is_and_the_live_log_is_exported(vault):
    run_id, _ = await archived(vault, "1")
    use_place(vault, (place := vault.place) / "unmounted")
    maker = await vault.system.client("acme/maker", patience=0)
    with pytest.raises(Unavailable, match=f"{run_id}.*Nothing was started.*hosts' place for archives"):
        await maker.submit("pay", {"amount": "50", "note": SECRET}, key="1")
    assert await vault.live() == set()
    assert vault.verify(await vault.export(live=True), archives=place).failures == []
    await erase(vault, run_id=run_id)
    with pytest.raises(Unavailable, match="hosts' place for archives"):
        await vault.export(live=True)
