"""Reads and alters stored records and payloads as the database's owner could, behind the host's back."""

from foureyes_host.store import blocks
from foureyes_host.store.compression import PAYLOADS
from foureyes_host.store.database import connect


def _lines_of(row):
    lines = blocks.unpack(row["chain"], row["seq"], row["count"], row["lines"])
    return enumerate(lines, row["seq"] - row["count"] + 1)


async def stored_lines(system):
    """Every line, by its chain and `seq`."""
    rows = await system.sql("SELECT * FROM records ORDER BY chain, seq")
    return {(row["chain"], seq): line for row in rows for seq, line in _lines_of(row)}


async def alter_lines(system, chain, edit):
    """`edit` is given the chain's lines by `seq`, and gives those to replace. `None` removes a line."""
    async with connect(system.url) as connection, connection.transaction():
        rows = await connection.fetch("DELETE FROM records WHERE chain = $1 RETURNING *", chain)
        old = dict(sorted(it for row in rows for it in _lines_of(row)))
        new = old | edit(old)
        assert new != old
        kept = [it for seq, line in new.items() if line is not None for it in blocks.pack(chain, seq, [line])]
        await connection.executemany(
            "INSERT INTO records (chain, seq, count, size, lines) VALUES ($1, $2, $3, $4, $5)", kept
        )


def replacing(old, new, *, holding="", seq=None):
    """An edit of the lines that hold some text, or of the line at `seq`. The last is at -1."""

    def edit(lines):
        chosen = lines if seq is None else [max(lines) if seq == -1 else seq]
        return {
            it: lines[it].replace(old.encode(), new.encode())
            for it in chosen
            if holding.encode() in lines[it]
        }

    return edit


async def put_lines(system, lines):
    """These, by their chain and `seq`, take the place of what is stored there."""
    old = await stored_lines(system)
    for chain in {place[0] for place, line in lines.items() if old[place] != line}:
        own = {seq: line for (it, seq), line in lines.items() if it == chain}
        await alter_lines(system, chain, lambda _, own=own: own)


async def decompress_payloads(system):
    """So that SQL can search and edit their text. The host reads them either way."""
    async with connect(system.url) as connection:
        for chain, prefix, stored in await connection.fetch("SELECT chain, prefix, body FROM payloads"):
            if body := PAYLOADS.decompress(stored):
                update = "UPDATE payloads SET body = $3 WHERE (chain, prefix) = ($1, $2)"
                await connection.execute(update, chain, prefix, body)
