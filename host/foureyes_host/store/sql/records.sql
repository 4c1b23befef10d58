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
FROM unnest($1::text[], $2::bigint[], $3::text[]) AS new (id, seq, head) WHERE chains.id = ANY(ARRAY[new.id]);

-- name: insert_records
INSERT INTO records (chain, seq, line, payload)
SELECT unnest($1::text[]), unnest($2::bigint[]), unnest($3::bytea[]), unnest($4::text[]);

-- name: insert_payloads
INSERT INTO payloads (chain, digest, salt, body)
SELECT unnest($1::text[]), unnest($2::text[]), unnest($3::bytea[]), unnest($4::bytea[]);

-- name: insert_unsequenced
INSERT INTO unsequenced (tenant, ts, tags, chains, seqs, counts)
SELECT tenant, $6::text::timestamptz, string_to_array(tags, ' '), string_to_array(chains, ','),
    string_to_array(seqs, ',')::bigint[], counts::jsonb
FROM (
    SELECT unnest($1::text[]), unnest($2::text[]), unnest($3::text[]), unnest($4::text[]), unnest($5::text[])
) AS new (tenant, tags, chains, seqs, counts);

-- name: get_payloads
SELECT payloads.* FROM unnest($1::text[], $2::text[]) AS wanted (chain, digest)
JOIN payloads ON payloads.chain = ANY(ARRAY[wanted.chain]) AND payloads.digest = wanted.digest;

-- name: try_sequencer_lock
SELECT pg_try_advisory_xact_lock(hashtext('foureyes'), 2);

-- name: sequence_records
-- A chain's rows were numbered under that chain's lock, so the order of their ids is the chain's order.
WITH taken AS (
    DELETE FROM unsequenced WHERE id = ANY(ARRAY(SELECT id FROM unsequenced ORDER BY id LIMIT $1))
    RETURNING *
), placed AS (
    SELECT *, coalesce((SELECT size FROM logs WHERE logs.tenant = taken.tenant), 0) - cardinality(seqs)
        + sum(cardinality(seqs)) OVER (PARTITION BY tenant ORDER BY id) AS start
    FROM taken
), grown AS (
    INSERT INTO logs (tenant, size) SELECT tenant, sum(cardinality(seqs)) FROM taken GROUP BY tenant
    ON CONFLICT (tenant) DO UPDATE SET size = logs.size + excluded.size
), counted AS (
    INSERT INTO activity (tenant, hour, measure, amount)
    SELECT tenant, date_trunc('hour', ts, 'UTC'), key, sum(value::numeric)
    FROM taken CROSS JOIN LATERAL jsonb_each_text(counts) GROUP BY 1, 2, 3
    ON CONFLICT (tenant, hour, measure) DO UPDATE SET amount = activity.amount + excluded.amount
), tagged AS (
    INSERT INTO log_tags (tenant, tag, start)
    SELECT tenant, unnest(tags), start FROM placed ON CONFLICT DO NOTHING
)
INSERT INTO log_segments (tenant, start, ts, chains, seqs)
SELECT tenant, start, ts, chains, seqs FROM placed RETURNING true;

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
FROM unnest($1::text[], $2::bigint[], $3::text[]) AS new (tenant, offered, delivery_id)
WHERE logs.tenant = ANY(ARRAY[new.tenant]);
