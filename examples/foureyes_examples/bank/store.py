"""The bank's books in SQLite: limit changes, a ledger, and orders for refunds, reversals and letters.

An account's limit is that of its last change.
"""

import re
import sqlite3
import threading
from datetime import UTC, datetime
from pathlib import Path

from foureyes.errors import Conflict, InvalidInput, NotFound, Stale, Unavailable
from foureyes.money import Money, usd
from foureyes_examples.bank.protocol import (
    Change,
    Confirmation,
    Letter,
    LimitRequest,
    ListedRefund,
    Order,
    Posting,
    PostingRequest,
    Refund,
    Reversal,
    totals_of,
)

OPENING_LIMIT = usd(5_000)
WITHOUT_ADDRESS = "19999"

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS changes (
    id      INTEGER PRIMARY KEY,
    tenant  TEXT NOT NULL,
    key     TEXT NOT NULL,
    account TEXT NOT NULL,
    change  TEXT NOT NULL,  -- the answer as JSON, in which amounts are decimal strings
    UNIQUE (tenant, key)
);
CREATE INDEX IF NOT EXISTS changes_by_account ON changes (tenant, account, id);
CREATE TABLE IF NOT EXISTS postings (
    id      INTEGER PRIMARY KEY,
    tenant  TEXT NOT NULL,
    key     TEXT NOT NULL,
    receipt TEXT NOT NULL,  -- the answer as JSON
    request TEXT NOT NULL,  -- the run and its entries as JSON
    UNIQUE (tenant, key)
);
CREATE TABLE IF NOT EXISTS orders (
    id           INTEGER PRIMARY KEY,
    tenant       TEXT NOT NULL,
    key          TEXT NOT NULL,
    kind         TEXT NOT NULL,
    dispute_id   TEXT COLLATE NOCASE,  -- of a refund
    reversed_by  TEXT,                 -- the key of that refund's reversal
    confirmation TEXT NOT NULL,        -- the answer as JSON
    UNIQUE (tenant, key)
);
CREATE INDEX IF NOT EXISTS orders_by_dispute ON orders (tenant, dispute_id);
"""


class Store:
    """Blocking, and safe to call from any thread."""

    def __init__(self, file: Path) -> None:
        self._lock = threading.RLock()
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(file, isolation_level=None, check_same_thread=False)
            self._db.executescript(_SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise Unavailable(f"The bank cannot use {file} as its database: {error}.") from None

    def changes(self, tenant: str, account: str) -> list[Change]:
        """Oldest first."""
        _check_account(account)
        return self._select("tenant = ? AND account = ?", tenant, account)

    def find_change(self, tenant: str, key: str) -> Change | None:
        return next(iter(self._select("tenant = ? AND key = ?", tenant, key)), None)

    def set_limit(self, tenant: str, account: str, request: LimitRequest, key: str) -> Change:
        """Returns once the change is on disk. A refusal writes nothing, so it does not use up the key."""
        with self._lock, self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if first := self.find_change(tenant, key):
                if (first.account, first.old, first.new) != (account, request.expect, request.new):
                    raise Conflict("This idempotency key was already used for a different change.")
                return first
            current = limit_after(self.changes(tenant, account))
            _check(request, current)
            change = Change(
                account=account, old=current, new=request.new, key=key, applied_at=datetime.now(UTC)
            )
            self._db.execute(
                "INSERT INTO changes (tenant, key, account, change) VALUES (?, ?, ?, ?)",
                (tenant, key, account, change.model_dump_json()),
            )
            return change

    def ledger(self, tenant: str) -> list[PostingRequest]:
        """Oldest first."""
        with self._lock:
            rows = self._db.execute("SELECT request FROM postings WHERE tenant = ? ORDER BY id", (tenant,))
            return [PostingRequest.model_validate_json(request) for (request,) in rows]

    def find_posting(self, tenant: str, key: str) -> Posting | None:
        with self._lock:
            rows = self._db.execute(
                "SELECT receipt FROM postings WHERE tenant = ? AND key = ?", (tenant, key)
            )
            return next((Posting.model_validate_json(receipt) for (receipt,) in rows.fetchall()), None)

    def post(self, tenant: str, request: PostingRequest, key: str) -> Posting:
        """Post every entry or none. Returns once they are on disk."""
        if len({entry.invoice_id for entry in request.entries}) < len(request.entries):
            raise InvalidInput("A posting holds an invoice twice.")
        body = request.model_dump_json()
        with self._lock, self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if first := self.find_posting(tenant, key):
                same = "SELECT 1 FROM postings WHERE tenant = ? AND key = ? AND request = ?"
                if not self._db.execute(same, (tenant, key, body)).fetchall():
                    raise Conflict("This idempotency key was already used for a different posting.")
                return first
            posting = Posting(
                run_id=request.run_id,
                key=key,
                count=len(request.entries),
                totals=totals_of(request.entries),
                posted_at=datetime.now(UTC),
            )
            self._db.execute(
                "INSERT INTO postings (tenant, key, receipt, request) VALUES (?, ?, ?, ?)",
                (tenant, key, posting.model_dump_json(), body),
            )
            return posting

    def refunds(self, tenant: str, dispute_id: str | None = None) -> list[ListedRefund]:
        """Oldest first."""
        narrowed = {} if dispute_id is None else {"dispute_id": dispute_id}
        return [
            ListedRefund(dispute_id=it.order.dispute_id, amount=it.order.amount, reversed=is_reversed)
            for it, is_reversed in self._orders(tenant=tenant, **narrowed)
            if isinstance(it.order, Refund)
        ]

    def letters(self, tenant: str) -> list[Order]:
        """Oldest first."""
        return [it.order for it, _ in self._orders(tenant=tenant, kind=Letter.kind)]

    def find_order(self, tenant: str, key: str) -> Confirmation | None:
        return next((it for it, _ in self._orders(tenant=tenant, key=key)), None)

    def carry_out(self, tenant: str, order: Order, key: str) -> Confirmation:
        """Returns once it is on disk. A refusal writes nothing."""
        with self._lock, self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if first := self.find_order(tenant, key):
                if first.order != order:
                    raise Conflict("This idempotency key was already used for a different order.")
                return first
            match order:
                case Refund():
                    _check_refund(order, self.refunds(tenant, order.dispute_id))
                case Reversal():
                    self._reverse(tenant, order.refund_key, key)
                case Letter():
                    _check_address(order.account)
            done = Confirmation(order=order, key=key, done_at=datetime.now(UTC))
            dispute_id = order.dispute_id if isinstance(order, Refund) else None
            self._db.execute(
                "INSERT INTO orders (tenant, key, kind, dispute_id, confirmation) VALUES (?, ?, ?, ?, ?)",
                (tenant, key, order.kind, dispute_id, done.model_dump_json()),
            )
            return done

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _reverse(self, tenant: str, refund_key: str, key: str) -> None:
        match self._orders(tenant=tenant, key=refund_key, kind=Refund.kind):
            case []:
                raise NotFound("No refund has this key.")
            case [(_, True)]:
                raise Stale("This refund has been reversed already.")
        self._db.execute(
            "UPDATE orders SET reversed_by = ? WHERE tenant = ? AND key = ?", (key, tenant, refund_key)
        )

    def _orders(self, **columns: str) -> list[tuple[Confirmation, bool]]:
        """Each with whether it has been reversed."""
        condition = " AND ".join(f"{it} = :{it}" for it in columns)
        query = f"SELECT confirmation, reversed_by FROM orders WHERE {condition} ORDER BY id"
        with self._lock:
            rows = self._db.execute(query, columns).fetchall()
        return [(Confirmation.model_validate_json(it), reversal is not None) for it, reversal in rows]

    def _select(self, condition: str, *values: str) -> list[Change]:
        with self._lock:
            rows = self._db.execute(f"SELECT change FROM changes WHERE {condition} ORDER BY id", values)
            return [Change.model_validate_json(change) for (change,) in rows]


def limit_after(changes: list[Change]) -> Money:
    return changes[-1].new if changes else OPENING_LIMIT


def _check_account(account: str) -> None:
    if not re.fullmatch(r"1[0-9]{4}", account):
        raise NotFound("There is no such account.")


def _check_address(account: str) -> None:
    _check_account(account)
    if account == WITHOUT_ADDRESS:
        raise InvalidInput("The account has no address to write to.")


def _check_refund(refund: Refund, earlier: list[ListedRefund]) -> None:
    _check_account(refund.account)
    if refund.amount.currency != OPENING_LIMIT.currency:
        raise InvalidInput(f"The account is in {OPENING_LIMIT.currency}.")
    if refund.amount.amount <= 0:
        raise InvalidInput("A refund must be more than zero.")
    if not all(it.reversed for it in earlier):
        raise Stale("This dispute has been refunded already.")


def _check(request: LimitRequest, current: Money) -> None:
    if not request.new.currency == request.expect.currency == current.currency:
        raise InvalidInput(f"The account is in {current.currency}.")
    if request.new.amount <= 0:
        raise InvalidInput("A limit must be more than zero.")
    if request.expect != current:
        raise Stale("The account's limit is no longer the expected one.")
