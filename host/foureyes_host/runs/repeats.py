"""Requests that are known again by what they say, for callers that cannot keep an idempotency key."""

from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

from foureyes import limits
from foureyes.codec import exact_json
from foureyes_host.commit.batch import Batch
from foureyes_host.commit.wants import Wants
from foureyes_host.runs.submit import Submit, check_short
from foureyes_host.store import tags
from foureyes_host.store.live_run import LiveRun

_WINDOW = timedelta(minutes=limits.REPEAT_MINUTES)


def _respelt(value: Any) -> Any:
    """With one spelling for each number, since a model that sends 21 again may write 21.0."""
    if isinstance(value, dict):
        return {key: _respelt(it) for key, it in value.items()}
    if isinstance(value, list):
        return list(map(_respelt, value))
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return value
    return {"\0number": str(Fraction(str(value)))}


class SubmitOnce(Submit):
    """Gives the principal's latest run of the same request, unless there is none or it ended long ago."""

    __slots__ = ("tag",)

    def __init__(
        self,
        principal: str,
        tenant: str,
        workflow: str,
        body: bytes,
        key: str,
        label: str,
        sponsor: str | None,
    ) -> None:
        super().__init__(principal, tenant, workflow, body, key, sponsor=sponsor)
        check_short(label, "key")
        self.tag = tags.request(
            exact_json.dumps([principal, workflow, label, _respelt(self.value)], sort_keys=True)
        )
        self.references.append(self.tag)

    def want(self, wants: Wants) -> None:
        super().want(wants)
        wants.is_uncached = True

    async def check(self, batch: Batch) -> LiveRun | None:
        await batch.db.execute("lock_references", self.tenant, [self.tag])  # another host may have the same
        latest = await batch.runs.latest_with(self.tenant, self.tag)
        if latest and not (latest.finished_at and latest.finished_at + _WINDOW <= batch.now):
            return latest
        return await super().check(batch)
