import asyncio
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing, contextmanager
from decimal import Decimal
from pathlib import Path
from uuid import uuid4

import httpx
import pytest

from foureyes.errors import InvalidInput, Stale, StepFailed
from foureyes.money import Money, usd
from foureyes_examples.bank.client import Bank, Change, Entry
from foureyes_examples.bank.protocol import Letter, LimitRequest, Refund, Reversal
from foureyes_examples.bank.store import Store

TOKEN = "apply-only"
OPENING = usd(5_000)
COMMAND = [sys.executable, "-m", "foureyes_examples.bank", "--port", "0", "--database"]


def environment(**variables: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if "SAMPLE_BANK" not in name} | variables


@contextmanager
def serving(database: Path, **variables: str) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    with subprocess.Popen(
        [*COMMAND, database],
        env=environment(**variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process.stdout.readline().split()[-1], process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    with serving(tmp_path_factory.mktemp("bank") / "bank.db", SAMPLE_BANK_TOKEN=TOKEN) as (url, _):
        yield url


@pytest.fixture
async def bank(url: str) -> AsyncIterator[Bank]:
    async with aclosing(Bank(url, TOKEN)) as bank:
        yield bank


@pytest.fixture(scope="module")
def http(url: str) -> Iterator[httpx.Client]:
    with httpx.Client(base_url=url, trust_env=False, headers={"Authorization": f"Bearer {TOKEN}"}) as http:
        yield http


@pytest.fixture
def tenant() -> str:
    return uuid4().hex


def changes(http: httpx.Client, tenant: str) -> list[object]:
    return http.get(f"/{tenant}/accounts/12345").json()["changes"]


@pytest.mark.parametrize("account", ["10000", "19999"])
def test_any_tenant_has_accounts_with_the_opening_limit(http, tenant, account):
    assert http.get("/healthz").status_code == 200
    found = http.get(f"/{tenant}/accounts/{account}").json()
    assert found == {"account": account, "daily_limit": "5000.00", "currency": "USD", "changes": []}


async def test_other_text_names_no_account(bank, tenant):
    numbers = ["9999", "20000", "012345", "12345\n", "1\u0662\u0663\u0664\u0665", "", "\x00", "\ud800"]
    paths = ["..", "12345/", "12345?x", "12345#x", "%31%32345", "../accounts/12345", "12345/daily-limit"]
    for account in numbers + paths:
        assert await bank.account(tenant, account) is None
        with pytest.raises(StepFailed, match="no such account"):
            await bank.set_limit(tenant, account, usd(1), expect=OPENING, key="k")


async def test_a_change_is_exact_and_found_by_its_key_in_its_tenant_alone(bank, tenant):
    key, amount = "run/1?step=../%41#", usd("999999999999999.99")
    assert await bank.find_change(tenant, key) is None
    change = await bank.set_limit(tenant, "12345", amount, expect=OPENING, key=key)
    assert (change.account, change.old, change.new, change.key) == ("12345", OPENING, amount, key)
    assert await bank.find_change(tenant, key) == change
    assert (await bank.account(tenant, "12345")).daily_limit == amount
    for other in ("globex", f"globex/../{tenant}", f"{tenant}/accounts"):
        assert await bank.find_change(other, key) is None
        assert (await bank.account(other, "12345")).daily_limit == OPENING


async def test_one_key_changes_the_bank_once_and_keeps_its_first_answer(bank, http, tenant):
    def send():
        return bank.set_limit(tenant, "12345", usd(50_000), expect=OPENING, key="k")

    answers = set(await asyncio.gather(*(send() for _ in range(10))))
    await bank.set_limit(tenant, "12345", usd(7), expect=usd(50_000), key="later")
    assert answers == {await send()}
    assert len(changes(http, tenant)) == 2


@pytest.mark.parametrize(
    ("account", "new", "expect"), [("12346", 9, 5000), ("12345", 8, 5000), ("12345", 9, 9)]
)
async def test_one_key_with_another_change_is_a_conflict(bank, tenant, account, new, expect):
    await bank.set_limit(tenant, "12345", usd(9), expect=OPENING, key="k")
    with pytest.raises(StepFailed, match="different change") as refusal:
        await bank.set_limit(tenant, account, usd(new), expect=usd(expect), key="k")
    assert not isinstance(refusal.value, Stale)


async def test_of_changes_from_one_old_value_one_wins_and_the_rest_are_stale(bank, http, tenant):
    racing = [bank.set_limit(tenant, "12345", usd(n), expect=OPENING, key=str(n)) for n in range(1, 9)]
    kinds = [type(answer) for answer in await asyncio.gather(*racing, return_exceptions=True)]
    assert (kinds.count(Change), kinds.count(Stale)) == (1, 7)
    assert len(changes(http, tenant)) == 1


@pytest.mark.parametrize(
    ("new", "key", "cause"),
    [
        (usd(0), "k", "more than zero"),
        (usd(-1), "k", "more than zero"),
        (Money(amount="10", currency="EUR"), "k", "in USD"),
        (usd(1), "two\r\nlines", "idempotency key"),
    ],
)
async def test_a_refusal_names_its_cause_and_changes_nothing(bank, http, tenant, new, key, cause):
    with pytest.raises(StepFailed, match=cause):
        await bank.set_limit(tenant, "12345", new, expect=OPENING, key=key)
    assert changes(http, tenant) == []


@pytest.mark.parametrize(
    ("amount", "key"),
    [(10.5, "k"), ("1e3", "k"), ("NaN", "k"), ("1.001", "k"), (None, "k"), ("9" * 5000, "k"), ("1", "")],
    ids=lambda value: str(value)[:8],
)
def test_a_malformed_change_is_refused(http, tenant, amount, key):
    body = {"new": {"amount": amount, "currency": "USD"}, "expect": OPENING.model_dump(mode="json")}
    answer = http.put(f"/{tenant}/accounts/12345/daily-limit", json=body, headers={"Idempotency-Key": key})
    assert (answer.status_code, answer.json()["error"]) == (400, "invalid_input")
    assert changes(http, tenant) == []


@pytest.mark.parametrize("token", [None, "wrong"])
async def test_without_the_token_one_can_read_and_not_write(url, tenant, token):
    async with aclosing(Bank(url, token)) as bank:
        with pytest.raises(StepFailed, match="token"):
            await bank.set_limit(tenant, "12345", usd(1), expect=OPENING, key="k")
        assert (await bank.account(tenant, "12345")).daily_limit == OPENING


async def test_a_wrong_address_does_not_pass_for_an_absent_change(url, tenant):
    async with aclosing(Bank(f"{url}/elsewhere")) as bank:
        with pytest.raises(StepFailed, match="SAMPLE_BANK_URL"):
            await bank.find_change(tenant, "k")


async def test_the_client_reads_its_environment_and_ignores_proxies(url, tenant, tmp_path, monkeypatch):
    monkeypatch.delenv("SAMPLE_BANK_URL", raising=False)
    monkeypatch.delenv("SAMPLE_BANK_TOKEN", raising=False)
    with pytest.raises(InvalidInput, match="SAMPLE_BANK_URL"):
        Bank.from_environment()
    (tmp_path / "token").write_text(TOKEN + "\n")
    monkeypatch.setenv("SAMPLE_BANK_URL", url)
    monkeypatch.setenv("SAMPLE_BANK_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("http_proxy", url)  # The bank is no proxy, so going through it would fail.
    monkeypatch.setenv("no_proxy", "")
    async with aclosing(Bank.from_environment()) as bank:
        assert (await bank.set_limit(tenant, "12345", usd(1), expect=OPENING, key="k")).new == usd(1)


@pytest.mark.long
@pytest.mark.parametrize("variable", ["SAMPLE_BANK_TOKEN", "SAMPLE_BANK_TOKEN_FILE"])
def test_an_empty_token_stops_the_bank_and_never_opens_it(tmp_path, variable):
    done = subprocess.run(
        [*COMMAND, tmp_path / "bank.db"], env=environment(**{variable: ""}), capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr.startswith(variable)


@pytest.mark.long
async def test_an_answered_change_survives_kill_9_and_no_account_is_logged(tmp_path):
    with serving(tmp_path / "bank.db") as (url, process):
        async with aclosing(Bank(url)) as bank:
            change = await bank.set_limit("acme", "12345", usd(1), expect=OPENING, key="k")
            process.kill()
            process.wait()
            with pytest.raises(httpx.TransportError):
                await bank.find_change("acme", "k")
        assert process.stdout.read() == ""
    with serving(tmp_path / "bank.db") as (url, _):
        async with aclosing(Bank(url)) as bank:
            assert await bank.find_change("acme", "k") == change


def entry(invoice_id: str, amount: str = "0.10", currency: str = "EUR") -> Entry:
    names = {"invoice_id": invoice_id, "contract_id": "C-1", "vendor": "青山物産"}
    return Entry(**names, invoice_date="2026-03-01", amount=amount, currency=currency)


async def test_a_posting_is_exact_and_found_by_its_key_in_its_tenant_alone(bank, http, tenant):
    key, large = "run/1?step=../%41#", "9" * 30
    assert await bank.find_posting(tenant, key) is None
    entries = [entry("A"), entry("B", f"{large}.20"), entry("C", "-5", "USD")]
    posting = await bank.post(tenant, "run-1", entries, key=key)
    assert (posting.count, posting.totals) == (3, {"EUR": Decimal(f"{large}.30"), "USD": -5})
    assert await bank.find_posting(tenant, key) == posting
    assert http.get(f"/{tenant}/ledger").json() == [
        {"run_id": "run-1", **each.model_dump(mode="json")} for each in entries
    ]
    assert await bank.find_posting("globex", key) is None
    assert http.get("/globex/ledger").json() == []


async def test_one_key_posts_once_and_refuses_other_entries(bank, http, tenant):
    answers = await asyncio.gather(*(bank.post(tenant, "run-1", [entry("A")], key="k") for _ in range(10)))
    assert all(answer == answers[0] for answer in answers)
    with pytest.raises(StepFailed, match="different posting"):
        await bank.post(tenant, "run-1", [entry("A", "0.11")], key="k")
    assert [each["amount"] for each in http.get(f"/{tenant}/ledger").json()] == ["0.10"]


@pytest.mark.parametrize(
    "fault", [{"amount": 0.1}, {"amount": "1e3"}, {"currency": "€"}, {"invoice_id": "A"}]
)
def test_one_bad_entry_posts_none(http, tenant, fault):
    entries = [entry("A").model_dump(mode="json"), entry("B").model_dump(mode="json") | fault]
    body = {"run_id": "run-1", "entries": entries}
    answer = http.post(f"/{tenant}/postings", json=body, headers={"Idempotency-Key": "k"})
    assert (answer.status_code, http.get(f"/{tenant}/ledger").json()) == (400, [])


async def test_without_the_token_nothing_is_posted(url, http, tenant):
    async with aclosing(Bank(url)) as bank:
        with pytest.raises(StepFailed, match="token"):
            await bank.post(tenant, "run-1", [entry("A")], key="k")
    assert http.get(f"/{tenant}/ledger").json() == []


REFUND = Refund(dispute_id="D/1&a=b", account="12345", amount=usd("40.10"))
LETTER = Letter(account="12345", text="Dear customer")


async def test_each_order_is_carried_out_once_and_found_by_its_key_in_its_tenant_alone(bank, http, tenant):
    for key, order in {"a": REFUND, "b": Reversal(refund_key="a"), "c": LETTER}.items():
        assert await bank.find_order(tenant, key) is None
        [done] = set(await asyncio.gather(*(bank.carry_out(tenant, order, key=key) for _ in range(3))))
        assert (done.order, await bank.find_order(tenant, key)) == (order, done)
        assert await bank.find_order("other", key) is None
    await bank.carry_out(tenant, REFUND, key="a")  # as from a worker that was thought dead
    amount = {"amount": "40.10", "currency": "USD"}
    assert http.get(f"/{tenant}/refunds").json() == [
        {"dispute_id": "D/1&a=b", "amount": amount, "reversed": True}
    ]
    assert http.get(f"/{tenant}/letters").json() == [LETTER.model_dump()]


async def test_a_dispute_has_one_refund_at_a_time_and_a_refund_one_reversal(bank, tenant):
    async def race(order):
        tries = (bank.carry_out(tenant, order, key=uuid4().hex) for _ in range(4))
        [won] = [it for it in await asyncio.gather(*tries, return_exceptions=True) if type(it) is not Stale]
        return won

    await race(Reversal(refund_key=(await race(REFUND)).key))
    await race(REFUND)
    assert [it.reversed for it in await bank.refunds(tenant, "d/1&A=B")] == [True, False]
    assert await bank.refunds(tenant, "D/1") == []


async def test_a_refused_order_names_its_cause_and_leaves_nothing(url, bank, tenant):
    await bank.carry_out(tenant, LETTER, key="letter")
    for order, cause in [
        (REFUND.model_copy(update={"account": "9"}), "no such account"),
        (REFUND.model_copy(update={"amount": usd(0)}), "more than zero"),
        (REFUND.model_copy(update={"amount": Money(amount="5", currency="EUR")}), "in USD"),
        (Reversal(refund_key="letter"), "No refund"),
        (Letter(account="9", text="Dear"), "no such account"),
        (Letter(account="19999", text="Dear"), "no address"),
    ]:
        with pytest.raises(StepFailed, match=cause):
            await bank.carry_out(tenant, order, key="k")
    with pytest.raises(StepFailed, match="different order"):
        await bank.carry_out(tenant, REFUND, key="letter")
    async with aclosing(Bank(url)) as without_token:
        with pytest.raises(StepFailed, match="token"):
            await without_token.carry_out(tenant, REFUND, key="k")
    assert (await bank.find_order(tenant, "k"), await bank.refunds(tenant, REFUND.dispute_id)) == (None, [])


def test_books_from_before_there_were_orders_open_and_take_them(tmp_path):
    with closing(Store(file := tmp_path / "bank.db")) as store:
        change = store.set_limit("acme", "12345", LimitRequest(new=usd(1), expect=OPENING), "k")
        store._db.execute("DROP TABLE orders")
    with closing(Store(file)) as store:
        store.carry_out("acme", REFUND, "k")
        assert (store.changes("acme", "12345"), len(store.refunds("acme"))) == ([change], 1)
