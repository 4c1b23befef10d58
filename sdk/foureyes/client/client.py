"""The async client."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

from foureyes import limits
from foureyes.client import decode, transfer
from foureyes.client.administration import Administration
from foureyes.client.backtests import Backtests
from foureyes.client.bulk import Bulk
from foureyes.client.connection import Connection
from foureyes.client.forks import Forks
from foureyes.client.people import People
from foureyes.client.reports import Reports
from foureyes.client.schedules import Schedules
from foureyes.client.signers import Signers
from foureyes.client.submitter import Submitter
from foureyes.client.values import Request, Run
from foureyes.client.waiter import Waiter
from foureyes.client.waits import Waits
from foureyes.codec import payloads
from foureyes.errors import InvalidInput
from foureyes.files import File
from foureyes.ids import new_id
from foureyes.net import wire
from foureyes_protos import runs_pb2

if TYPE_CHECKING:
    from foureyes.signing.private_keys import SigningKey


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
        """Wait until the run has finished, or is waiting, paused or blocked."""
        return await self.client.wait(self.run_id)


class Client(Backtests, Bulk, Forks, Administration, Schedules, Waits, Signers, Reports, People):
    """Talks to a host as the holder of a key.

    `address` and `token` default to FOUREYES_ADDRESS and FOUREYES_TOKEN (or FOUREYES_TOKEN_FILE), and
    `tenant` to the key's only one. Once the host has answered, outages of up to `patience` seconds are
    ridden out. When the host refuses the token, `renew` is asked for another, in a thread. Personal data
    is masked unless `unmask` is set, which needs the role of that name and puts each such read on record.
    With a `signing_key`, or its file, it signs votes and proposals. Where the token comes from the
    environment, that defaults to FOUREYES_SIGNING_KEY.
    """

    def __init__(
        self,
        address: str | None = None,
        token: str | None = None,
        *,
        tenant: str = "",
        patience: float = 60,
        renew: Callable[[], str | None] | None = None,
        unmask: bool = False,
        signing_key: "SigningKey | str | PathLike[str] | None" = None,
    ) -> None:
        if signing_key is None and token is None:
            signing_key = os.environ.get("FOUREYES_SIGNING_KEY") or None
        address, token = wire.resolve_address(address), wire.resolve_token(token)
        self._attach(Connection(address, token, patience, renew=renew, unmask=unmask), tenant)
        self._key = signing_key

    def _attach(self, connection: Connection, tenant: str) -> None:
        self._tenant = tenant
        self._connection = connection
        self._submitter = Submitter(connection)
        self._waiter = Waiter(connection)
        self._signing_key, self._listed = None, {}

    @classmethod
    def _on(cls, connection: Connection) -> Self:
        client = cls.__new__(cls)
        client._attach(connection, "")
        return client

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._submitter.close()
        self._waiter.close()
        await self._connection.close()

    async def submit(
        self, workflow: str, input: Any, *, key: str = "", references: Sequence[str] = ()
    ) -> RunHandle:
        """Start a run. The same `key` and input give the same run; another input is a `Conflict`.

        `references`, such as `account=12345`, say whom it is about, so that it can be found and erased.
        """
        return await self._submit(Request(workflow, input, key), "", references)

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

    async def _submit(self, request: Request, topic_type: str, references: Sequence[str] = ()) -> RunHandle:
        run = await self._submitter.submit(self._submission(request, topic_type, references))
        return RunHandle(run.run_id, self.for_tenant(run.tenant) if topic_type else self)

    def _submission(
        self, request: Request, topic_type: str, references: Sequence[str] = ()
    ) -> runs_pb2.Submission:
        if isinstance(references, str):
            raise InvalidInput("`references` is a list, such as ['account=12345'].")
        return self._message(
            runs_pb2.Submission,
            workflow=request.workflow,
            input=payloads.dump(request.input, "input"),
            key=request.key or new_id(),
            topic_type=topic_type,
            references=references,
        )

    async def _submit_on(self, version: str, workflow: str, input: Any) -> Run:
        """For the MCP server. Raises `Conflict` if another version is the current one."""
        submission = self._submission(Request(workflow, input, ""), "")
        submission.version = version
        return decode.run(await self._submitter.submit(submission))

    async def _submit_once(self, workflow: str, input: Any, label: str) -> Run:
        """For the MCP server. A repeat has `unchanged`."""
        asked = {"workflow": workflow, "input": payloads.dump(input, "input"), "label": label}
        request = self._message(runs_pb2.SubmitOnceRequest, key=new_id(), **asked)
        return decode.run(await self._connection.call(self._connection.runs.SubmitOnce, request))

    async def get_run(self, run_id: str | None = None, *, key: str | None = None) -> Run:
        """A run with its input, output and steps, by its id or by its request's key."""
        request = self._message(runs_pb2.GetRunRequest, run_id=run_id, key=key)
        return decode.run(await self._connection.call(self._connection.runs.GetRun, request))

    async def result(self, run_id: str) -> Run:
        """Wait until the run has finished, however long its gates take."""
        return await self._wait(run_id, runs_pb2.Wait.UNTIL_FINISHED)

    async def wait(self, run_id: str) -> Run:
        """Wait until the run has finished, or is waiting, paused or blocked."""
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

    async def plan(self, goal: str, *, input: Any = None, key: str = "") -> RunHandle:
        """Have a workflow drafted. Once people approve it, this run's output is the `run_id` that runs it."""
        body = b"" if input is None else payloads.dump(input, "input")
        request = self._message(runs_pb2.PlanRequest, goal=goal, input=body, key=key or new_id())
        return RunHandle((await self._connection.call(self._connection.runs.Plan, request)).run_id, self)

    async def upload(self, path: str | PathLike[str], name: str | None = None) -> File:
        """Store a file, to be passed in a request within a day. `name` defaults to the path's last part."""
        with open(path, "rb") as source:
            if os.fstat(source.fileno()).st_size > limits.FILE_BYTES:
                raise InvalidInput(f"{path} is over the limit of {limits.FILE_BYTES // limits.MIB:,} MiB.")
            parts = iter(partial(source.read, limits.FILE_PART_BYTES), b"")
            name = Path(path).name if name is None else name
            return await transfer.upload(self._connection, self._tenant, name, parts)

    def read_file(self, file: File | Mapping[str, Any]) -> AsyncIterator[bytes]:
        """A run's file, in parts. Raises `Conflict` in place of the last, unless the whole has its hash."""
        return transfer.download(
            self._connection, self._tenant, file if isinstance(file, File) else File(**file)
        )

    async def download(self, file: File | Mapping[str, Any], path: str | PathLike[str]) -> None:
        """Write a run's file to `path`, which is left as it was unless the whole file has its hash."""
        if Path(path).is_dir() or not Path(path).parent.is_dir():
            raise InvalidInput(f"{path} cannot be written. Name a file, in a folder that exists.")
        with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
            with open(whole := Path(folder, "part"), "wb") as target:
                async for part in self.read_file(file):
                    target.write(part)
            whole.replace(path)

    async def export(
        self,
        path: str | PathLike[str],
        *,
        run_id: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        live: bool = False,
        payloads: bool = True,
        extending: str | None = None,
        copies: str | PathLike[str] | None = None,
        patience: float = 60,
    ) -> int:
        """Write a bundle of a run, a period or the whole log, once sealed. Gives its number of records.

        With `live`, it holds the log after the last archive, and verifies with the archives.
        `extending` is the text of an earlier checkpoint, from which the bundle must hold a proof.
        `copies` is the folder or the s3:// URL of the audit agent's copies, from which it gets proofs too.
        """
        from foureyes.client.export import Exporter  # it loads pydantic, which most clients never need

        exporter = Exporter(self, run_id, since, until, payloads, live)
        await exporter.wait_until_sealed(patience)
        return await exporter.write(Path(path), extending, copies)
