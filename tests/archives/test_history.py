"""The archives with the live log are one history, and nothing can be taken out of it unnoticed."""

import json
from hashlib import sha256

import pytest

from foureyes import InvalidInput
from tests.archives.test_erasing import pay_for
from tests.support.bundles import altered, claiming, member


@pytest.mark.long
async def test_a_gap_an_overlap_a_swap_and_a_missing_or_forged_archive_are_caught(vault):
    for account in "123":
        await pay_for(vault, account)
        status = await vault.archive()
    third, second, first = (it.name for it in status.archives)
    live = await vault.export(live=True)
    assert vault.verify(live).failures == vault.verify(live, archives=vault.place).failures == []

    def failure(*names):
        listing = altered(live, archives=lambda _: [f"{it}\n".encode() for it in names])
        [it] = vault.verify(listing, archives=vault.place).failures
        return it.rule, it.text

    def placed(path):
        """Under a name that fits it."""
        name = f"{second.rpartition('-')[0]}-{sha256(data := path.read_bytes()).hexdigest()}.zip"
        (vault.place / name).write_bytes(data)
        return name

    for names in [(first, third), (first, second), (second, third), (second, first, third), ()]:
        assert "there is a gap" in failure(*names)[1]
    assert "there is an overlap" in failure(first, second, second, third)[1]
    with pytest.raises(InvalidInput, match="list of archives"):
        failure("../../etc/passwd")
    with pytest.raises(InvalidInput, match="--live"):
        vault.verify(vault.place / first, archives=vault.place)

    path = vault.place / second
    forged = altered(path, records=lambda lines: [it.replace(b"acme/maker", b"acme/other") for it in lines])
    assert vault.verify(forged).failures[0].check == "integrity"
    assert "has been altered" in failure(first, placed(forged), third)[1]
    emptied = altered(path, payloads=lambda lines: [b"{}\n"] * len(lines))
    assert not vault.verify(emptied).is_fully_checked
    assert "no erasure is on record" in failure(first, placed(emptied), third)[1]
    run_id = json.loads(member(path, "states.jsonl"))["row"]["id"]
    assert "less 1 run that another bundle holds" in vault.verify(claiming(path, others=[run_id])).covers

    path.unlink()
    assert f"has no {second}" in failure(first, second, third)[1]
    path.write_bytes((vault.place / third).read_bytes())
    assert "altered or replaced" in failure(first, second, third)[1]


@pytest.mark.long
async def test_a_run_that_left_late_is_vouched_for_by_the_statement(vault):
    run, admin = await pay_for(vault, "1"), await vault.system.client("acme/admin")
    hold = await vault.auditor.place_hold(run_id=run.run_id, reason="A dispute.")
    await pay_for(vault, "2")
    await vault.archive()
    await vault.agree(admin.release_hold(hold.hold_id, reason="Settled."))
    path = vault.place / (await vault.turns()).archives[0].name
    assert (vault.verify(path).failures, vault.verify(path).runs) == ([], 1)
    for change in (
        lambda lines: lines[:-1],
        lambda lines: [*lines[:-1], lines[-1].replace(b"true", b"null")],
    ):
        assert not vault.verify(altered(path, earlier=change)).ok
