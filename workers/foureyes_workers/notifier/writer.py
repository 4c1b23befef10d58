"""Turns one tenant's records into one endpoint's notices, and a notice into what is sent.

A notice is kept as a webhook's JSON whatever its format, and a plan is read only to be sent. So the state
folder holds no business data.
"""

import asyncio
import hashlib
from collections import OrderedDict
from typing import Any

import orjson

from foureyes import Client
from foureyes.errors import FoureyesError
from foureyes.records import MALFORMED, EventType, Record
from foureyes.telemetry.logs import get_logger
from foureyes_workers.notifier.endpoints import Endpoint
from foureyes_workers.notifier.formats import mail_message, slack_message, teams_message
from foureyes_workers.notifier.notices import Notice, NoticeType, notice_of
from foureyes_workers.notifier.summaries import Facts, plan_facts, summarize

_RUNS_REMEMBERED = 100_000
_WITH_PLAN = (NoticeType.GATE_OPENED, NoticeType.GATE_ESCALATED, NoticeType.GATE_AMENDED)

log = get_logger()


class Writer:
    def __init__(self, endpoint: Endpoint, console_url: str, plans: Client | None, patience: float) -> None:
        """`plans` is given only if its key may read them, since the host records each refusal."""
        self._endpoint, self._console_url = endpoint, console_url
        self._plans, self._patience = plans, patience
        self._workflows = OrderedDict[str | None, str]()
        """By open run. Only a run's first record names its workflow."""

    def notices(self, types: list[NoticeType], record: Record) -> list[Notice]:
        """It must be given every record, in order. Each recipient of a mail has a notice of their own."""
        notices = [notice_of(it, record, self._console_url) for it in types]
        if self._endpoint.format == "webhook":
            return notices
        workflow = self._workflow_of(record)
        return [each for it in notices for each in self._readable(it, record, workflow)]

    def _workflow_of(self, record: Record) -> str | None:
        if record.event_type == EventType.RUN_SUBMITTED:
            self._workflows[record.run_id] = record.data["workflow"]
            if len(self._workflows) > _RUNS_REMEMBERED:
                self._workflows.popitem(last=False)
        if record.event_type == EventType.RUN_FINISHED:
            return self._workflows.pop(record.run_id, None)
        return self._workflows.get(record.run_id)

    def _readable(self, notice: Notice, record: Record, workflow: str | None) -> list[Notice]:
        facts, told = record.data, orjson.loads(notice.body)
        about = {
            "workflow": workflow,
            "requester": self._endpoint.show_names and record.run_id and record.fields["on_behalf_of"],
            "seats": facts.get("seats"),
            "until": facts.get("expires_at"),
            "digest": record.fields["payload_digest"] if "replaces" in facts else facts.get("digest"),
        }
        body = orjson.dumps(told | {"about": {name: it for name, it in about.items() if it}})
        if not self._endpoint.mail:
            return [Notice(notice.id, body)]
        if not (addresses := self._recipients(told)) and (
            told["data"].get("groups") or "person" in told["data"]
        ):
            log.warning("notice.unaddressed", notice=notice.id, run=record.run_id)
        return [Notice(f"{notice.id}_{_tag(it)}", body) for it in addresses]

    def _recipients(self, told: dict[str, Any]) -> list[str]:
        assert self._endpoint.mail
        return self._endpoint.mail.recipients(told["data"].get("groups", ()), told["data"].get("person"))

    async def message(self, notice: Notice) -> Notice | None:
        """None for one that was set aside, if its file is damaged or its recipient is no longer listed."""
        endpoint = self._endpoint
        if endpoint.format == "webhook":
            return notice
        try:
            told = orjson.loads(notice.body)
            plan = await self._plan(notice, told)
            summary = summarize(told, plan, show_names=endpoint.show_names)
        except MALFORMED:
            log.error("notice.unreadable", notice=notice.id)
            return None
        if not (mail := endpoint.mail):
            return Notice(
                notice.id, (slack_message if endpoint.format == "slack" else teams_message)(summary)
            )
        for to in self._recipients(told):
            if notice.id.endswith(f"_{_tag(to)}"):
                message_id = f"<{notice.id}.{endpoint.name}@{mail.domain}>"
                return Notice(notice.id, mail_message(summary, mail.sender, to, message_id), to)
        log.warning("notice.unaddressed", notice=notice.id)
        return None

    async def _plan(self, notice: Notice, told: dict[str, Any]) -> Facts:
        """Masked by the host, and empty if it cannot be had. It also fills in what `told` lacks."""
        fields, about = self._endpoint.plan_fields, told.setdefault("about", {})
        is_wanted = about["workflow"] in fields if "workflow" in about else bool(fields)
        if not (self._plans and is_wanted and told["type"] in _WITH_PLAN):
            return []
        try:
            async with asyncio.timeout(self._patience):
                gates = await self._plans.list_gates(told["data"]["run_id"], brief=True)
        except (FoureyesError, TimeoutError) as error:
            log.warning("plan.unavailable", notice=notice.id, error=type(error).__name__)
            return []
        for gate in gates:
            if gate.gate_id == told["data"]["gate_id"] and about.get("digest", gate.digest) == gate.digest:
                about |= {"workflow": gate.workflow, "until": gate.expires_at}
                return plan_facts(gate.subject, fields.get(gate.workflow, ()))
        return []


def _tag(address: str) -> str:
    """Stands for a recipient in ids, logs and files' names."""
    return hashlib.sha256(address.encode()).hexdigest()[:16]
