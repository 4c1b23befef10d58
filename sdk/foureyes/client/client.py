"""The async client."""

import asyncio
import copy
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, TypeVar

import orjson

from foureyes import limits, payloads, wire
from foureyes.client import decode, transfer
from foureyes.client.connection import Connection
from foureyes.client.submitter import Submitter
from foureyes.client.waiter import Waiter
from foureyes.errors import InvalidInput, NotFound
from foureyes.files import File
from foureyes.ids import new_id
from foureyes.records import EventType, Record
from foureyes.values import (
    DeadLetter,
    Gate,
    Key,
    PublishedWorkflow,
    Request,
    Run,
    StoredSubscription,
    Summary,
)
from foureyes_protos import admin_pb2, common_pb2, records_pb2, runs_pb2

if TYPE_CHECKING:
    from foureyes.workflow.builder import Workflow
    from foureyes.workflow.definition import Definition

Choice = Literal["approve", "reject", "request_changes"]
_Message = TypeVar("_Message")
_TAIL_POLL_SECONDS = 0.25


class Topic(Protocol):
    """AutoGen's `TopicId`, which a client need not import."""

    @property
    def type(self) -> str: ...
    @property
    def source(self) -> str: ...


@dataclass(frozen=True)
class RunHandle:
    """A run that the host has committed."""

    run_id: str
    client: "Client" = field(repr=False, compare=False)

    async def result(self) -> Run:
        """Wait until the run has finished, however long its gates take."""
        return await self.client.result(self.run_id)

    async def wait(self) -> Run:
        """Wait until the run has finished or needs a person."""
        return await self.client.wait(self.run_id)


class Client:
    """Talks to a host as the holder of a key.

    `address` and `token` default to FOUREYES_ADDRESS and FOUREYES_TOKEN (or FOUREYES_TOKEN_FILE), and
    `tenant` to the key's only one. Once the host has answered, outages of up to `patience` seconds are
    ridden out.
    """

    def __init__(
        self, address: str | None = None, token: str | None = None, *, tenant: str = "", patience: float = 60
    ) -> None:
        self._attach(Connection(wire.resolve_address(address), wire.resolve_token(token), patience), tenant)

    def _attach(self, connection: Connection, tenant: str) -> None:
        self._tenant = tenant
        self._connection = connection
        self._submitter = Submitter(connection)
        self._waiter = Waiter(connection)

    @classmethod
    def _on(cls, connection: Connection) -> Self:
        client = cls.__new__(cls)
        client._attach(connection, "")
        return client

    def for_tenant(self, tenant: str) -> Self:
        """The same connection, for another of the key's tenants."""
        client = copy.copy(self)
        client._tenant = tenant
        return client

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._submitter.close()
        self._waiter.close()
        await self._connection.close()

    async def submit(self, workflow: str, input: Any, *, key: str = "") -> RunHandle:
        """Start a run. The same `key` and input give the same run; another input is a `Conflict`."""
        return await self._submit(Request(workflow, input, key), "")

    async def publish(self, request: Request, topic: Topic) -> RunHandle:
        """Start a run by publishing on its workflow's first topic, such as `TopicId("triage", "acme")`."""
        return await self.for_tenant(topic.source)._submit(request, topic.type)

    async def submit_many(self, workflow: str, inputs: Iterable[Any], *, key: str = "") -> list[RunHandle]:
        """A run for each input, in order. With a `key`, the nth has the key `key:n`, so a retry is safe."""
        requests = [
            self._submission(Request(workflow, input, key and f"{key}:{number}"), "")
            for number, input in enumerate(inputs, 1)
        ]
        runs = await asyncio.gather(*map(self._submitter.submit, requests))
        return [RunHandle(run.run_id, self) for run in runs]

    async def _submit(self, request: Request, topic_type: str) -> RunHandle:
        run = await self._submitter.submit(self._submission(request, topic_type))
        return RunHandle(run.run_id, self.for_tenant(run.tenant) if topic_type else self)

    def _submission(self, request: Request, topic_type: str) -> runs_pb2.Submission:
        return self._message(
            runs_pb2.Submission,
            workflow=request.workflow,
            input=payloads.dump(request.input, "input"),
            key=request.key or new_id(),
            topic_type=topic_type,
        )

    async def get_run(self, run_id: str | None = None, *, key: str | None = None) -> Run:
        """A run with its input, output and steps, by its id or by its request's key."""
        request = self._message(runs_pb2.GetRunRequest, run_id=run_id, key=key)
        return decode.run(await self._connection.call(self._connection.runs.GetRun, request))

    async def list_runs(
        self, *, workflow: str = "", state: str = "", stop_reason: str = "", limit: int | None = None
    ) -> list[Run]:
        """Newest first."""
        request = self._message(
            runs_pb2.ListRunsRequest, workflow=workflow, state=state, stop_reason=stop_reason
        )
        request.page_size = min(limit or limits.BATCH_ITEMS, limits.BATCH_ITEMS)
        return [
            decode.run(run)
            for run in await self._list(self._connection.runs.ListRuns, request, "runs", limit)
        ]

    async def result(self, run_id: str) -> Run:
        """Wait until the run has finished, however long its gates take."""
        return await self._wait(run_id, runs_pb2.Wait.UNTIL_FINISHED)

    async def wait(self, run_id: str) -> Run:
        """Wait until the run has finished or needs a person."""
        return await self._wait(run_id, runs_pb2.Wait.UNTIL_SETTLED)

    async def watch(self, run_id: str) -> AsyncIterator[Run]:
        """The run with its steps, now and after each change, until it has finished."""
        while True:
            run = await self.get_run(run_id)
            yield run
            if run.state == "finished":
                return
            await self._wait(run_id, runs_pb2.Wait.UNTIL_CHANGED, run.seq)

    async def _wait(self, run_id: str, until: "runs_pb2.Wait.Until.ValueType", seq: int = 0) -> Run:
        run = await self._waiter.wait(self._message(runs_pb2.Wait, run_id=run_id, until=until, seq=seq))
        return await self.get_run(run_id) if run.output_omitted else decode.run(run)

    async def cancel(self, run_id: str, *, reason: str) -> Run:
        """Stop a run. An effect that has started is waited for, so `result` says how the run ended."""
        request = self._message(runs_pb2.CancelRunRequest, run_id=run_id, reason=reason)
        return decode.run(await self._connection.call(self._connection.runs.CancelRun, request))

    async def plan(self, goal: str, *, input: Any = None, key: str = "") -> RunHandle:
        """Have a workflow drafted. Once people approve it, this run's output is the `run_id` that runs it."""
        body = b"" if input is None else payloads.dump(input, "input")
        request = self._message(runs_pb2.PlanRequest, goal=goal, input=body, key=key or new_id())
        return RunHandle((await self._connection.call(self._connection.runs.Plan, request)).run_id, self)

    async def upload(self, path: str | PathLike[str]) -> File:
        """Store a file, to be passed in a request within a day."""
        with open(path, "rb") as source:
            if os.fstat(source.fileno()).st_size > limits.FILE_BYTES:
                raise InvalidInput(f"{path} is over the limit of {limits.FILE_BYTES // limits.MIB:,} MiB.")
            parts = iter(partial(source.read, limits.FILE_PART_BYTES), b"")
            return await transfer.upload(self._connection, self._tenant, Path(path).name, parts)

    async def download(self, file: File | Mapping[str, Any], path: str | PathLike[str]) -> None:
        """Write a run's file to `path`, which is left as it was unless the whole file has its hash."""
        file = file if isinstance(file, File) else File(**file)
        if Path(path).is_dir() or not Path(path).parent.is_dir():
            raise InvalidInput(f"{path} cannot be written. Name a file, in a folder that exists.")
        with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
            with open(whole := Path(folder, "part"), "wb") as target:
                async for part in transfer.download(self._connection, self._tenant, file):
                    target.write(part)
            whole.replace(path)

    async def list_gates(self, run_id: str = "", *, limit: int | None = None) -> list[Gate]:
        """The open gates, of one run or of all."""
        request = self._message(runs_pb2.ListGatesRequest, run_id=run_id)
        gates = await self._list(self._connection.gates.ListGates, request, "gates", limit)
        return [decode.gate(gate) for gate in gates]

    async def vote(self, gate_id: str, choice: Choice, *, digest: str, reason: str) -> Run:
        """Decide on the plan that has this digest, as the key's principal. Returns the run as it then is."""
        request = self._message(
            runs_pb2.VoteRequest, gate_id=gate_id, choice=choice, digest=digest, reason=reason
        )
        return decode.run(await self._connection.call(self._connection.gates.Vote, request))

    async def list_dead_letters(self, *, limit: int | None = None) -> list[DeadLetter]:
        method, request = (
            self._connection.dead_letters.ListDeadLetters,
            self._message(runs_pb2.ListDeadLettersRequest),
        )
        return [decode.dead_letter(each) for each in await self._list(method, request, "dead_letters", limit)]

    async def redrive(self, dead_letter_id: str) -> None:
        """Queue a dead letter again, with a fresh allowance of attempts."""
        request = self._message(runs_pb2.RedriveRequest, id=dead_letter_id)
        await self._connection.call(self._connection.dead_letters.Redrive, request, idempotent=False)

    async def list_subscriptions(self) -> list[StoredSubscription]:
        """Every subscription of the tenant, with its backlog."""
        request = self._message(admin_pb2.ListSubscriptionsRequest)
        response = await self._connection.call(self._connection.subscriptions.ListSubscriptions, request)
        return [decode.subscription(each) for each in response.subscriptions]

    async def remove_subscription(self, subscription_id: str) -> int:
        """Gives how many events were waiting on it. They become dead letters."""
        method = self._connection.subscriptions.DeleteSubscription
        request = self._message(admin_pb2.DeleteSubscriptionRequest, id=subscription_id)
        return (await self._connection.call(method, request, idempotent=False)).abandoned

    async def story(self, run_id: str, *, follow: bool = True) -> AsyncIterator[Record]:
        """The run's request, its agents' messages, its outputs, gates and votes, up to its ending."""
        request = self._message(records_pb2.ReadStoryRequest, run_id=run_id)
        while True:
            page = await self._connection.call(self._connection.records.ReadStory, request)
            for each in page.records:
                yield (record := Record(each.line, each.salt, each.body))
                if record.event_type == EventType.RUN_FINISHED:
                    return
            request.after_seq = page.last_seq
            if not (page.more or follow):
                return
            if not page.more:
                await self._wait(run_id, runs_pb2.Wait.UNTIL_CHANGED, page.last_seq)

    async def records(self, *run_ids: str, payloads: bool = True) -> AsyncIterator[Record]:
        """The chain of each run in turn, with its business data unless `payloads` is false."""
        remaining, after = list(dict.fromkeys(run_ids)), 0
        while remaining:
            asked = remaining[: limits.BATCH_ITEMS]
            request = self._message(
                records_pb2.ReadRunsRequest, run_ids=asked, after_seq=after, payloads=payloads
            )
            page = await self._connection.call(self._connection.records.ReadRuns, request)
            records = [Record(each.line, each.salt, each.body) for each in page.records]
            for record in records:
                yield record
            if page.more:
                remaining, after = remaining[asked.index(records[-1].run_id or "") :], records[-1].seq
            else:
                remaining, after = remaining[len(asked) :], 0

    async def tail(
        self, start: int = 0, end: int | None = None, *, follow: bool = False, payloads: bool = False
    ) -> AsyncIterator[Record]:
        """The tenant's log in order, from position `start` (negative: from its end) up to `end`."""
        if start < 0:
            start = max(0, (await self._read_log(0, 0, False)).log_size + start)
        while end is None or start < end:
            page = await self._read_log(start, 5_000 if end is None else min(5_000, end - start), payloads)
            for position, each in enumerate(page.records, start):
                yield Record(each.line, each.salt, each.body, position)
            start += len(page.records)
            if not follow:
                end = page.log_size if end is None else min(end, page.log_size)
            if not page.records:
                if start < page.log_size:
                    raise NotFound(
                        f"The log has no record at position {start}, though it is longer than that."
                    )
                await asyncio.sleep(_TAIL_POLL_SECONDS if follow else 0)

    async def _read_log(self, start: int, limit: int, payloads: bool) -> records_pb2.RecordPage:
        request = self._message(records_pb2.ReadLogRequest, start=start, limit=limit, payloads=payloads)
        return await self._connection.call(self._connection.records.ReadLog, request)

    async def summarize(self, summaries: Sequence[Summary], *, worker: str) -> None:
        """For the audit agent: close these runs' chains."""
        items = [
            records_pb2.Summary(
                run_id=it.run_id, length=it.length, head=it.head, fault=it.fault or "", body=it.body
            )
            for it in summaries
        ]
        request = self._message(records_pb2.SummarizeRequest, worker=worker, summaries=items)
        await self._connection.call(self._connection.records.Summarize, request)

    async def publish_workflow(self, workflow: "Workflow | Definition") -> PublishedWorkflow:
        """Make this the version that new runs start with. Runs under way keep theirs."""
        data = workflow.definition() if hasattr(workflow, "definition") else workflow
        definition = payloads.check_size(data.canonical(), "definition")
        request = self._message(admin_pb2.PublishWorkflowRequest, definition=definition)
        return decode.workflow(
            await self._connection.call(self._connection.workflows.PublishWorkflow, request)
        )

    async def get_workflow(self, name: str) -> PublishedWorkflow:
        request = self._message(admin_pb2.GetWorkflowRequest, name=name)
        return decode.workflow(await self._connection.call(self._connection.workflows.GetWorkflow, request))

    async def list_workflows(self) -> list[PublishedWorkflow]:
        request = self._message(admin_pb2.ListWorkflowsRequest)
        response = await self._connection.call(self._connection.workflows.ListWorkflows, request)
        return [decode.workflow(each) for each in response.workflows]

    async def list_skills(self) -> list[dict[str, Any]]:
        """What the tenant's workers have advertised."""
        request = self._message(admin_pb2.TenantRequest)
        response = await self._connection.call(self._connection.workflows.ListSkills, request)
        return [orjson.loads(skill) for skill in response.skills]

    async def get_rules(self) -> dict[str, Any]:
        request = self._message(admin_pb2.TenantRequest)
        return dict(
            orjson.loads((await self._connection.call(self._connection.workflows.GetRules, request)).body)
        )

    async def set_rules(self, rules: Mapping[str, Any]) -> dict[str, Any]:
        """Replace the tenant's rules. What is left out takes its default."""
        request = self._message(admin_pb2.Rules, body=payloads.dump(rules, "rules"))
        return dict(
            orjson.loads((await self._connection.call(self._connection.workflows.SetRules, request)).body)
        )

    async def create_key(
        self,
        principal: str,
        roles: Sequence[str],
        *,
        groups: Sequence[str] = (),
        tenants: Sequence[str] = (),
        confined: bool = False,
    ) -> Key:
        """The answer holds the key's token, which cannot be had again."""
        tenants = tenants or ([self._tenant] if self._tenant else [])
        request = _build(
            admin_pb2.CreateKeyRequest,
            principal=principal,
            roles=roles,
            groups=groups,
            tenants=tenants,
            confined=confined,
        )
        return decode.key(
            await self._connection.call(self._connection.keys.CreateKey, request, idempotent=False)
        )

    async def revoke_key(self, key_id: str) -> None:
        await self._connection.call(
            self._connection.keys.RevokeKey, _build(admin_pb2.RevokeKeyRequest, key_id=key_id)
        )

    async def list_keys(self) -> list[Key]:
        response = await self._connection.call(self._connection.keys.ListKeys, common_pb2.Empty())
        return [decode.key(each) for each in response.keys]

    async def whoami(self) -> Key:
        return decode.key(await self._connection.call(self._connection.keys.WhoAmI, common_pb2.Empty()))

    def _message(self, kind: Callable[..., _Message], **fields: Any) -> _Message:
        return _build(kind, tenant=self._tenant, **fields)

    async def _list(
        self, method: Callable[..., Awaitable[Any]], request: Any, name: str, limit: int | None
    ) -> list[Any]:
        items: list[Any] = []
        while True:
            page = await self._connection.call(method, request)
            items.extend(getattr(page, name))
            if not page.next or (limit is not None and len(items) >= limit):
                return items[:limit]
            request.after = page.next


def _build(kind: Callable[..., _Message], **fields: Any) -> _Message:
    try:
        return kind(**fields)
    except (TypeError, ValueError) as error:  # such as a lone surrogate, which UTF-8 cannot hold
        raise InvalidInput(f"An argument cannot be sent to the host: {error}.") from None
