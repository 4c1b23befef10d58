"""The model, and the way to the bank. A fault can catch a call to either, hold it and spoil its answer.

A worker's addresses for them start with its own name, which is how a call tells who made it.
"""

import asyncio
import json
import re
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import unquote

from foureyes_local.ports import LOOPBACK
from tests.chaos.agent_model import next_move, outcomes_in
from tests.chaos.ledger import Answer
from tests.chaos.links import Listener
from tests.e2e.outside import review
from tests.support.scripted_model import calls, says

MODEL, BANK_READ, BEFORE_COMMIT, AFTER_COMMIT = "model", "bank read", "before commit", "after commit"
SILENCE = b""
STAMP = re.compile(rb"answer-(\d+)")


@dataclass
class Call:
    point: str
    worker: str
    subject: object
    """The same in each attempt at one step."""
    _reply: asyncio.Future = field(default_factory=asyncio.Future)

    @property
    def role(self):
        return self.worker.partition("-")[0]

    def release(self, reply=None):
        """Let it go on, or give it these bytes and hang up."""
        if not self._reply.done():
            self._reply.set_result(reply)


class Traps:
    def __init__(self):
        self._set = {}

    async def catch(self, point, matches=lambda call: True):
        """The next such call, which waits until it is released."""
        caught = asyncio.Future()
        self._set[caught] = point, matches
        try:
            return await caught
        finally:
            del self._set[caught]

    async def pass_through(self, point, worker, subject):
        call = Call(point, worker, subject)
        # The newest first, since a trap for one step is set after those that would take any.
        for caught, (where, matches) in reversed(self._set.items()):
            if where == point and not caught.done() and matches(call):
                caught.set_result(call)
                return await call._reply
        return None


def response(status, body):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"HTTP/1.1 {status} -\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


async def _read(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"(?i)\ncontent-length: *(\d+)", head)
    return head, await reader.readexactly(int(length[1]) if length else 0)


async def _spoil(reader, writer, reply):
    if reply == SILENCE:
        await reader.read()  # until the caller gives up
    else:
        writer.write(reply.replace(b"\r\n", b"\r\nConnection: close\r\n", 1))


class Model(Listener):
    """A sound model that numbers its answers, so that a step's output shows which process asked for it."""

    def __init__(self, traps, ledger, pid_of):
        self._traps, self._ledger, self._pid_of = traps, ledger, pid_of

    async def converse(self, reader, writer):
        while True:
            head, body = await _read(reader)
            worker, stamp = head.split(b"/")[1].decode(), f"answer-{len(self._ledger.answers)}"
            messages, agent = (asked := json.loads(body))["messages"], asked.get("user")
            self._log(worker, messages, agent)
            subject = re.search(r"account (\d+) to \$([\d,]*\d)", messages[1]["content"]).groups()
            if (reply := await self._traps.pass_through(MODEL, worker, subject)) is not None:
                return await _spoil(reader, writer, reply)
            answer = (
                next_move(messages, stamp) if agent else _answer(worker, *subject, stamp, len(messages) == 2)
            )
            writer.write(response(200, answer.body))

    def _log(self, worker, messages, agent):
        answer = Answer(self._pid_of(worker), datetime.now(UTC))
        if agent:
            step, attempt = agent.split()
            answer = answer._replace(turn=(step, len(messages)), attempt=int(attempt))
            for account, is_applied in outcomes_in(messages).items():
                self._ledger.told.setdefault((step.partition(".")[0], account), set()).add(is_applied)
        self._ledger.answers.append(answer)


def _answer(worker, account, amount, stamp, is_first):
    change = {"account": account, "new": {"amount": amount.replace(",", ""), "currency": "USD"}}
    if worker.startswith("approve"):
        return review("approve", stamp)
    if worker.startswith("triage"):
        triage = {"in_scope": True, "category": "limit_change", "reason": stamp, "citations": ["request"]}
        return says(triage | change)
    if is_first and account.endswith("0"):
        return calls("lookup_account", account=account)
    return says({"steps": [stamp], "risks": [], **change})


def _ordered_by(head):
    """The step whose order this call places or looks up, if it does."""
    key = re.match(r"(?s)(?:GET \S+/orders/|POST .*Idempotency-Key: )(\S+)", head.decode())
    return key and unquote(key[1])


class BankFront(Listener):
    def __init__(self, traps, ledger, bank_port):
        self._traps, self._seen, self._bank_port = traps, ledger.seen, bank_port
        self._spoiled, self._written = ledger.spoiled, set()

    async def converse(self, reader, writer):
        bank_reader, bank_writer = await asyncio.open_connection(LOOPBACK, self._bank_port)
        with ExitStack() as exits:
            exits.callback(bank_writer.close)
            while True:
                head, body = await _read(reader)
                method, worker, path = re.match(r"(\w+) /([^/]+)(\S+)", head.decode()).groups()
                point, step = BANK_READ if method == "GET" else BEFORE_COMMIT, _ordered_by(head)
                subject = step or path
                if (reply := await self._traps.pass_through(point, worker, subject)) is not None:
                    self._spoiled[step] += 1
                    return await _spoil(reader, writer, reply)
                bank_writer.write(head.replace(f"/{worker}".encode(), b"", 1) + body)
                answer = b"".join(await _read(bank_reader))
                is_accepted = answer.startswith(b"HTTP/1.1 200")
                self._seen["lookups"] += is_accepted and ("/changes/" in path or "/orders/" in path)
                if method != "GET" and is_accepted:
                    self._seen["repeated writes"] += subject in self._written
                    self._written.add(subject)
                    if (reply := await self._traps.pass_through(AFTER_COMMIT, worker, subject)) is not None:
                        return await _spoil(reader, writer, reply)
                writer.write(answer)
