-- name: now
-- With the revisions of some tenants, since a round trip costs more than they do.
SELECT clock_timestamp() + $1::interval, array_agg(name), array_agg(revision)
FROM tenants WHERE name = ANY($2::text[]);

-- name: lock_chains
-- Makes the chains that are new. The update changes nothing, and takes the lock on the others.
INSERT INTO chains (id, seq, head) SELECT id, 0, $2 FROM unnest($1::text[]) AS wanted (id) ORDER BY id COLLATE "C"
ON CONFLICT (id) DO UPDATE SET seq = chains.seq
RETURNING id, seq, head;

-- name: update_chains
UPDATE chains SET seq = new.seq, head = new.head
FROM unnest({text}, {bigint}, {text}) AS new (id, seq, head) WHERE chains.id = ANY(ARRAY[new.id]);

-- name: insert_records
INSERT INTO records (chain, seq, count, size, lines)
SELECT unnest({text}), unnest({bigint}), unnest({int}), unnest({int}), {bytea};

-- name: insert_payloads
INSERT INTO payloads (chain, prefix, size, base, shared, salt, body)
SELECT unnest({text}), unnest({text}), unnest({int}), unnest({text}), unnest({int}), {bytea}, {bytea};

-- name: insert_signed_payloads
INSERT INTO payloads (chain, prefix, size, base, shared, salt, body)
SELECT unnest({text}), unnest({text}), unnest({int}), unnest({text}), unnest({int}), {bytea}, {bytea}
ON CONFLICT DO NOTHING;

-- name: insert_unsequenced
INSERT INTO unsequenced (tenant, ts, tags, entries, size, counts, figures)
SELECT tenant, {shared}::text::timestamptz, string_to_array(tags, ' '), entries, size, counts::jsonb, figures::jsonb
FROM (
    SELECT unnest({text}), unnest({text}), unnest({text}), unnest({int}), unnest({text}), unnest({text})
) AS new (tenant, tags, entries, size, counts, figures);

-- name: read_blocks
-- Those that hold some of each range, up to $4 of them, until they fill $5 bytes.
SELECT place, seq, count, lines, bytes FROM (
    SELECT *, sum(size) OVER (ORDER BY place, seq ROWS UNBOUNDED PRECEDING) AS bytes
    FROM (
        SELECT place, block.*
        FROM unnest($1::text[], $2::bigint[], $3::bigint[]) WITH ORDINALITY AS wanted (chain, first, last, place)
        CROSS JOIN LATERAL (
            SELECT seq, count, size, lines FROM records
            WHERE chain = wanted.chain AND seq >= first AND seq < last + 64 AND seq - count < last
            ORDER BY seq LIMIT $4
        ) AS block
        ORDER BY place, seq LIMIT $4
    ) AS page
) AS sized
WHERE bytes - size < $5 ORDER BY place, seq;

-- name: read_payloads
-- In the order asked, until they fill $3 bytes. One that is gone has a null body.
SELECT digest, salt, body FROM (
    SELECT place, digest, salt, body, size, sum(size) OVER (ORDER BY place ROWS UNBOUNDED PRECEDING) AS bytes
    FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS wanted (chain, digest, place)
    LEFT JOIN LATERAL (
        SELECT salt, body, size FROM payloads WHERE chain = wanted.chain AND prefix = left(digest, 20) LIMIT 1
    ) AS kept ON true
) AS sized
WHERE coalesce(bytes, 0) - coalesce(size, 0) < $3 ORDER BY place;

-- name: read_with_bases
-- These payloads, their bases, and the bases of those. If that is over $3 rows or $4 bytes, every body is null.
WITH RECURSIVE needed (chain, prefix) AS (
    SELECT chain COLLATE "C", left(digest, 20) COLLATE "C" FROM unnest($1::text[], $2::text[]) AS wanted (chain, digest)
    UNION
    SELECT needed.chain, base FROM needed
    CROSS JOIN LATERAL (SELECT base FROM payloads WHERE chain = needed.chain AND prefix = needed.prefix LIMIT 1) AS kept
    WHERE base IS NOT NULL
)
SELECT chain, prefix, base, shared, salt,
    CASE WHEN count(*) OVER () <= $3 AND sum(octet_length(body)) OVER () <= $4 THEN body END AS body
FROM (
    SELECT kept.* FROM needed
    CROSS JOIN LATERAL (SELECT * FROM payloads WHERE chain = needed.chain AND prefix = needed.prefix LIMIT 1) AS kept
    LIMIT $3::bigint + 1
) AS found;

-- name: log_size
SELECT size FROM logs WHERE tenant = $1;

-- name: read_segments
SELECT start, size, entries FROM log_segments
WHERE tenant = $1 AND start < $3 AND start >= coalesce(
    (SELECT start FROM log_segments WHERE tenant = $1 AND start <= $2 ORDER BY start DESC LIMIT 1), 0
);

-- name: try_sequencer_lock
SELECT pg_try_advisory_xact_lock(hashtext('foureyes'), 2);

-- name: sequence_records
-- A chain's rows were numbered under that chain's lock, so the order of their ids is the chain's order.
-- Gives how many commits and records each tenant had. Tags go on tiles of $2 positions.
WITH taken AS (
    DELETE FROM unsequenced WHERE id = ANY(ARRAY(SELECT id FROM unsequenced ORDER BY id LIMIT $1))
    RETURNING *
), added AS (
    SELECT tenant, count(*) AS commits, sum(size) AS records FROM taken GROUP BY tenant
), grown AS (
    INSERT INTO logs (tenant, size) SELECT tenant, records FROM added
    ON CONFLICT (tenant) DO UPDATE SET size = logs.size + excluded.size
), placed AS (
    SELECT *, coalesce((SELECT logs.size FROM logs WHERE logs.tenant = taken.tenant), 0) - size
        + sum(size) OVER (PARTITION BY tenant ORDER BY id ROWS UNBOUNDED PRECEDING) AS start
    FROM taken
), counted AS (
    INSERT INTO activity (tenant, hour, measure, amount)
    SELECT tenant, date_trunc('hour', ts, 'UTC'), key, sum(value::numeric)
    FROM taken CROSS JOIN LATERAL jsonb_each_text(counts) GROUP BY 1, 2, 3
    ON CONFLICT (tenant, hour, measure) DO UPDATE SET amount = activity.amount + excluded.amount
), quarters AS (
    SELECT tenant, date_bin('15 minutes', ts, 'epoch') AS start, it ->> 0 AS workflow, it ->> 1 AS person,
        it ->> 2 AS measure, sum((it ->> 3)::numeric) AS amount
    FROM taken CROSS JOIN LATERAL jsonb_array_elements(figures) AS it GROUP BY 1, 2, 3, 4, 5
), overseen AS (
    INSERT INTO oversight (tenant, is_day, start, workflow, person, measure, amount)
    SELECT tenant, false, start, workflow, person, measure, amount FROM quarters
    UNION ALL
    SELECT tenant, true, date_trunc('day', start, 'UTC'), workflow, person, measure, sum(amount) FROM quarters
    GROUP BY 1, 3, 4, 5, 6
    ON CONFLICT (tenant, is_day, start, workflow, person, measure)
    DO UPDATE SET amount = oversight.amount + excluded.amount
), tagged AS (
    INSERT INTO log_tags (tenant, tag, start)
    SELECT DISTINCT tenant, unnest(tags), tile * $2 FROM (
        SELECT tenant, tags, generate_series(start / $2::bigint, (start + size - 1) / $2) AS tile FROM placed
    ) AS tiles
    ON CONFLICT DO NOTHING
), kept AS (
    INSERT INTO log_segments (tenant, start, ts, entries, size) SELECT tenant, start, ts, entries, size FROM placed
)
SELECT commits, records FROM added;

-- name: logs_to_offer
-- One stretch at a time for each tenant, which is what keeps one audit agent active for it.
-- All that have $1 records or more. Of the others, those sealed longest ago: $2, or the share $4 if that is more.
SELECT tenant, offered, size, coalesce(sealed, 0), clock_timestamp() + $3::interval FROM (
    SELECT *, row_number() OVER (alike ORDER BY sealed_at NULLS FIRST) AS place, count(*) OVER alike AS waiting
    FROM logs LEFT JOIN LATERAL (SELECT sealed, sealed_at FROM seals WHERE tenant = logs.tenant LIMIT 1) AS seal ON true
    WHERE size > offered AND (SELECT id FROM deliveries WHERE id = logs.delivery_id) IS NULL
    WINDOW alike AS (PARTITION BY size - offered >= $1)
) AS behind
WHERE size - offered >= $1 OR place <= $2 OR place - 1 < waiting * $4::float;

-- name: mark_offered
UPDATE logs SET offered = new.offered, delivery_id = new.delivery_id
FROM unnest({text}, {bigint}, {text}) AS new (tenant, offered, delivery_id)
WHERE logs.tenant = ANY(ARRAY[new.tenant]);
