from datetime import UTC, datetime

import pytest

from foureyes_host.store.database import Transaction, connect
from foureyes_host.store.queries import SQL
from foureyes_host.store.writes import Writes

MOMENT = datetime(2026, 1, 2, 3, 4, 5, 6, UTC)
TEXTS = ["", "NULL", "null", 'a"b\\c', "{x,y}", " a\nb\t", "\x1f", "\x1e", "a\x1fb\x1e", "é😀", None]


@pytest.mark.parametrize(
    "texts", [*([it] for it in TEXTS), *([it, it] for it in TEXTS), TEXTS, TEXTS[:6] + TEXTS[9:]]
)
async def test_rows_arrive_as_they_were_however_they_are_packed(postgres, monkeypatch, texts):
    arrays = ", ".join(f"unnest({{{it}}})" for it in ("int", "text", "bigint", "bool", "timestamptz"))
    monkeypatch.setitem(SQL, "put_sample", f"INSERT INTO sample SELECT {arrays}, {{bytea}};")
    others = [(-(2**63), True, MOMENT, b"\0\x1f"), (None, None, None, b"x"), (0, False, MOMENT, b"")]
    rows = [(number, text, *others[number % 3]) for number, text in enumerate(texts)]
    async with connect(postgres.url) as connection:
        await connection.execute(
            "CREATE TEMP TABLE sample (a int, b text, c bigint, d bool, e timestamptz, f bytea)"
        )
        writes = Writes()
        writes.add("put_sample", rows)
        await writes.execute(Transaction(None, connection))
        assert [tuple(it) for it in await connection.fetch("SELECT * FROM sample ORDER BY a")] == rows
