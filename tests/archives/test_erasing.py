"""Erasure and holds reach the archives."""

import asyncio
from hashlib import sha256
from random import Random
from zipfile import ZipFile

import pytest

from foureyes import Conflict, NotFound, StepContext, limits
from foureyes.records import HOST, EventType
from foureyes_host.archiving import archiver
from foureyes_host.controls.restores import DeclareRestore
from foureyes_host.store import archive_files
from tests.host.test_files import reverser
from tests.support.payments import one_step

SECRET = "the rent of Ann Example"


async def pay_for(vault, account, note=SECRET):
    maker = await vault.system.client("acme/maker")
    order = {"amount": "50", "note": note}
    return await (await maker.submit("pay", order, references=[f"account={account}"], key=account)).wait()


def is_in_place(vault, text):
    def members(name):
        with ZipFile(vault.place / name) as file:
            return [file.read(it) for it in file.namelist()]

    return any(text.encode() in it for name in vault.files() for it in members(name))


async def erase(vault, **about):
    await vault.agree((await vault.system.client("acme/admin")).erase(reason="She asked.", **about))


@pytest.mark.long
async def test_an_erasure_holds_at_once_and_then_reissues_the_archive(vault):
    system, auditor = vault.system, vault.auditor
    ann, bob = await pay_for(vault, "1"), await pay_for(vault, "2", "Bob's rent")
    [old] = (await vault.archive()).archives
    admin = await system.client("acme/admin")
    hold = await auditor.place_hold(reference="account=1", reason="A dispute.")
    assert not hold.matches_no_run
    with pytest.raises(Conflict, match="legal hold"):
        await admin.erase(run_id=ann.run_id, reason="She asked.")
    await vault.agree(admin.release_hold(hold.hold_id, reason="Settled."))
    await system.set_rules({"retention_days": 1})
    with pytest.raises(Conflict, match="must be kept"):
        await admin.erase(reference="account=1", reason="She asked.")
    await system.set_rules({"retention_days": 0})

    async def check_erased():
        run, records = await auditor.get_run(ann.run_id), [it async for it in auditor.records(ann.run_id)]
        assert (run.is_erased, run.input, run.seq) == (True, None, len(records))
        assert not any(it.body for it in records)
        assert (records[-1].event_type, records[-1].principal) == (EventType.PAYLOADS_ERASED, "acme/admin")
        assert await auditor.list_runs(reference="account=1") == []
        assert vault.verify(await vault.export(run_id=ann.run_id)).ok
        assert (await auditor.get_run(bob.run_id)).input["note"] == "Bob's rent"

    await erase(vault, reference="account=1")
    await check_erased()
    status = await auditor.list_archives()
    assert (status.to_reissue, status.archives[0].awaits_reissue, is_in_place(vault, SECRET)) == (
        1,
        True,
        True,
    )

    [new] = (await vault.turns()).archives
    assert (new.erased, new.awaits_reissue, vault.files()) == (1, False, [new.name])
    assert (is_in_place(vault, SECRET), is_in_place(vault, "Bob's rent")) == (False, True)
    assert vault.verify(vault.place / new.name).failures == []
    [told] = [it async for it in auditor.search(event_type=EventType.ARCHIVE_REISSUED)]
    assert (told.data["replaces"], told.data["sha256"]) == (old.sha256, new.sha256)
    assert len(await system.sql("SELECT FROM archived_tags")) == 1

    await pay_for(vault, "3", "another")
    await vault.archive()  # with which the record of the erasure leaves too
    assert await system.sql("SELECT FROM records WHERE chain = $1", ann.run_id) == []
    await check_erased()
    hidden = (await vault.history()).hidden
    assert hidden["erased"] == hidden.total() > 0
    with pytest.raises(NotFound, match="erased already"):
        await admin.erase(reference="account=1", reason="Again.")
    with pytest.raises(Conflict, match="has been erased"):
        await pay_for(vault, "1")


@pytest.mark.long
async def test_what_happens_between_the_write_and_the_removal_is_obeyed(vault, monkeypatch):
    held, erased = await pay_for(vault, "1", "held"), await pay_for(vault, "2")
    write = archiver.write_archive
    meanwhile = [
        lambda: erase(vault, run_id=erased.run_id),
        lambda: vault.auditor.place_hold(reference="account=1", reason="A dispute."),
    ]

    async def interrupted(*arguments):
        draft = await write(*arguments)
        if meanwhile:
            await meanwhile.pop()()
        return draft

    monkeypatch.setattr(archiver, "write_archive", interrupted)
    assert (await vault.archive()).archives == ()
    assert (meanwhile, vault.files(), await vault.live()) == ([], [], {held.run_id, erased.run_id})
    await vault.archive()
    assert (await vault.live(), is_in_place(vault, SECRET)) == ({held.run_id}, False)


@pytest.mark.long
async def test_payloads_are_erased_by_age_unless_held_or_retained(vault):
    system, auditor = vault.system, vault.auditor
    archived, held = await pay_for(vault, "1"), await pay_for(vault, "2", "held")
    await vault.archive()
    await system.set_rules({"archive_after": None, "erase_after": "1h", "retention_days": 1})
    live = await pay_for(vault, "3")
    hold = await auditor.place_hold(reference="account=2", reason="A dispute.")

    async def erased():
        return [(await auditor.get_run(it.run_id)).is_erased for it in (archived, held, live)]

    await vault.turns(hours=23)
    assert await erased() == [False] * 3
    await vault.turns(hours=26)
    assert await erased() == [True, False, True]
    assert not is_in_place(vault, SECRET)
    await vault.agree((await system.client("acme/admin")).release_hold(hold.hold_id, reason="Settled."))
    await vault.turns()
    assert (await erased())[1]
    assert (await system.events(held.run_id, EventType.PAYLOADS_ERASED))[0].principal == HOST
    await vault.history()


@pytest.mark.long
async def test_a_backup_from_before_a_reissue_finds_the_new_file_and_erases_again(vault):
    system, auditor = vault.system, vault.auditor
    ann, bob = await pay_for(vault, "1"), await pay_for(vault, "2", "Bob's rent")
    [old] = (await vault.archive()).archives
    # What an erasure and its reissue leave in the place, with none of it in the database.
    data = (vault.place / old.name).read_bytes()
    line = (await system.records(ann.run_id))[-1].line
    later = await asyncio.to_thread(archive_files.without_payloads, data, {ann.run_id: line})
    (vault.place / old.name).unlink()
    (vault.place / old.name.replace(old.sha256, sha256(later).hexdigest())).write_bytes(later)

    await system.host.core.commits.submit(DeclareRestore(["acme"], "From last night's backup."))
    status = await vault.turns()
    assert (status.fault, vault.files()) == (None, [status.archives[0].name])
    assert [(await auditor.get_run(it.run_id)).is_erased for it in (ann, bob)] == [True, False]
    await vault.history()


@pytest.mark.long
async def test_an_erasure_that_was_proposed_before_its_run_left_is_done_after(vault):
    run, admin = await pay_for(vault, "1"), await vault.system.client("acme/admin")
    await vault.sealed()
    change = await admin.erase(reference="account=1", reason="She asked.")
    await vault.archive()
    await (await vault.system.client("acme/admin2")).second(change, reason="Agreed.")
    await vault.turns()
    assert ((await vault.auditor.get_run(run.run_id)).is_erased, is_in_place(vault, SECRET)) == (True, False)


@pytest.mark.long
async def test_a_skills_memory_leaves_with_its_run_and_is_erased_with_it(vault):
    async def remember(ctx: StepContext, text: str) -> str:
        ctx.memory["note"] = SECRET
        return text

    await vault.system.publish(app := one_step(remember))
    await vault.system.add_worker(app, "triage")
    run = await (await (await vault.system.client("acme/maker")).submit("job", "Think.")).result()
    await vault.archive()
    assert is_in_place(vault, SECRET)  # though no record has it for a payload
    await erase(vault, run_id=run.run_id)
    await vault.turns()
    assert not is_in_place(vault, SECRET)


@pytest.mark.long
async def test_files_follow_their_runs_and_are_erased_there(vault, tmp_path):
    system, content = vault.system, Random(1).randbytes(limits.MIB + 1)
    await system.publish(reverser())
    await system.add_worker(reverser(), "triage")
    maker = await system.client("acme/maker")
    (tmp_path / "paper").write_bytes(content)
    paper = await maker.upload(tmp_path / "paper")
    first = await (await maker.submit("job", {"paper": paper})).result()
    await vault.archive()
    assert (await system.sql("SELECT FROM file_parts"), len(vault.files())) == ([], 1 + 4)

    second = await (await maker.submit("job", {"paper": paper})).result()  # whose step reads it there
    await maker.download(second.output["paper"], tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == content[::-1]
    await erase(vault, run_id=first.run_id)
    await vault.turns()
    assert len(vault.files()) == 1 + 4
    await erase(vault, run_id=second.run_id)
    assert [(await vault.turns()).archives[0].name] == vault.files()
