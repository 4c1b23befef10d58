-- name: lock_runs
SELECT * FROM runs WHERE id = ANY($1::text[]) ORDER BY id FOR UPDATE;

-- name: latest_steps
SELECT step.*
FROM unnest($1::text[], $2::text[]) AS wanted (run_id, name)
CROSS JOIN LATERAL (
    SELECT * FROM steps WHERE run_id = wanted.run_id AND name = wanted.name ORDER BY round DESC LIMIT 1
) AS step;

-- name: runs_by_key
SELECT run.*, payloads.body AS input
FROM unnest($1::text[], $2::text[]) AS wanted (tenant, key)
CROSS JOIN LATERAL (SELECT * FROM runs WHERE tenant = wanted.tenant AND key = wanted.key LIMIT 1) AS run
LEFT JOIN payloads ON payloads.chain = run.id AND payloads.digest = run.request;

-- name: insert_runs
INSERT INTO runs (
    id, state, step_count, stop_reason, detail, output, finished_at, summarized, seq, head,
    tenant, workflow, version, key, requester, request, created_at
)
SELECT *, $17 FROM unnest(
    $1::text[], $2::text[], $3::int[], $4::text[], $5::text[], $6::text[], $7::timestamptz[], $8::bool[],
    $9::bigint[], $10::text[], $11::text[], $12::text[], $13::text[], $14::text[], $15::text[], $16::text[]
);

-- name: update_runs
UPDATE runs SET
    state = new.state, step_count = new.step_count, stop_reason = new.stop_reason, detail = new.detail,
    output = new.output, finished_at = new.finished_at, summarized = new.summarized, seq = new.seq,
    head = new.head
FROM unnest(
    $1::text[], $2::text[], $3::int[], $4::text[], $5::text[], $6::text[], $7::timestamptz[], $8::bool[],
    $9::bigint[], $10::text[]
) AS new (id, state, step_count, stop_reason, detail, output, finished_at, summarized, seq, head)
WHERE runs.id = new.id;

-- name: put_steps
INSERT INTO steps (run_id, name, round, position, state, attempts, output, gate)
SELECT * FROM unnest($1::text[], $2::text[], $3::int[], $4::int[], $5::text[], $6::int[], $7::text[], $8::jsonb[])
ON CONFLICT (run_id, name, round) DO UPDATE SET
    state = excluded.state, attempts = excluded.attempts, output = excluded.output, gate = excluded.gate;

-- name: insert_gates
INSERT INTO open_gates (id, tenant, run_id, name, round, expires_at)
SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::int[], $6::timestamptz[])
ON CONFLICT (id) DO NOTHING;

-- name: close_gates
DELETE FROM open_gates WHERE id = ANY($1::text[]);

-- name: expired_gates
SELECT run_id, name, round FROM open_gates
WHERE expires_at <= (SELECT clock_timestamp() + $1::interval) ORDER BY expires_at LIMIT 500;
