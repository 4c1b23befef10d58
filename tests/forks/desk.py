"""An office whose operator forks runs, and the workflows that the tests of forks share."""

import pytest

from foureyes import Conflict, Tiers, verify
from tests.cases.office import TIERS, Office, workflow


def paying(skills, name="case", *, tiers=TIERS, **options):
    """draft, judge, check, pay. Up to 100 needs nobody."""
    flow = workflow(name, **options)
    draft = flow.step(skills.draft)
    flow.review(skills.judge, subject=draft)
    flow.gate(
        "check",
        subject=draft,
        group="risk",
        tiers=Tiers("draft.amount", tiers),
        expires="1h",
        may_lower=["draft.amount"],
    )
    flow.step(skills.pay)
    return flow


class Desk(Office):
    async def fork(self, from_step="", run_id=None, **options):
        """Gives the fork once it is at rest. From then on it is the office's run."""
        source = run_id or self.run_id
        preview = await self.operator.preview_fork(source, from_step=from_step, **options)
        made = await self.operator.fork(source, reason="Mended.", from_step=from_step, **options)
        self.run_id, self.preview = made.run_id, preview
        run = await self.rest()
        assert {it.name for it in run.steps if it.kept_from and not it.parent} == {*preview.kept}
        return run

    async def refusal(self, from_step="", run_id=None, error=Conflict, **options):
        """Which the preview and the fork agree on, and which leaves no record."""
        source = run_id or self.run_id
        before = await self.maker.get_run(source)
        preview = await self.operator.preview_fork(source, from_step=from_step, **options)
        with pytest.raises(error) as raised:
            await self.operator.fork(source, reason="Mended.", from_step=from_step, **options)
        after = await self.maker.get_run(source)
        assert (after.state, after.forks, str(raised.value)) == (before.state, before.forks, preview.refusal)
        return preview.refusal

    async def roll_back(self, run_id=None):
        rollback = await self.operator.roll_back(run_id or self.run_id, reason="Wrong.")
        await self.vote(run_id=rollback.run_id)
        return await self.maker.result(rollback.run_id)

    def verify(self, bundle="all.zip", **options):
        return verify(self.folder / bundle, self.local.witness_key.read_text(), **options)
