-- name: lock_runs
SELECT * FROM runs WHERE id = ANY($1::text[]) ORDER BY id FOR UPDATE;

-- name: get_steps
SELECT steps.* FROM unnest($1::text[], $2::text[], $3::int[]) AS wanted (run_id, name, round)
JOIN steps ON steps.run_id = ANY(ARRAY[wanted.run_id]) AND steps.name = wanted.name AND steps.round = wanted.round;

-- name: descendants
SELECT * FROM steps WHERE run_id = $1 AND root = $2;

-- name: steps_of_nodes
-- Those that are named for one of these nodes, with a hyphen and a number.
SELECT found.* FROM unnest($2::text[]) AS node (name) CROSS JOIN LATERAL (
    SELECT * FROM steps WHERE run_id = $1 AND name > node.name || '-' AND name < node.name || '.' OFFSET 0
) AS found;

-- name: open_children
SELECT * FROM steps
WHERE run_id = $1 AND name > $2 AND root IS NOT NULL AND state IN ('held', 'queued', 'waiting', 'dead', 'joining')
ORDER BY name LIMIT 500;

-- name: runs_by_key
SELECT run.*, payloads.salt, payloads.body AS input
FROM unnest($1::text[], $2::text[]) AS wanted (tenant, key)
CROSS JOIN LATERAL (SELECT * FROM runs WHERE tenant = wanted.tenant AND key = wanted.key LIMIT 1) AS run
LEFT JOIN payloads ON payloads.chain = ANY(ARRAY[run.id]) AND payloads.prefix = left(run.request, 20);

-- name: latest_tagged_run
SELECT run.* FROM (SELECT run_id FROM run_tags WHERE tenant = $1 AND tag = $2 ORDER BY run_id DESC LIMIT 1) AS latest
CROSS JOIN LATERAL (SELECT * FROM runs WHERE id = latest.run_id LIMIT 1) AS run;

-- name: insert_runs
INSERT INTO runs (
    id, summarized, seq, head, state, step_count, stop_reason, detail, output, finished_at, progress,
    tenant, workflow, version, key, requester, request, responsible, created_at
)
SELECT unnest({text}), unnest({bool}), unnest({bigint}), unnest({text}), unnest({text}), unnest({int}),
    unnest({text}), unnest({text}), unnest({text}), unnest({timestamptz}), unnest({text}),
    unnest({text}), unnest({text}), unnest({text}), unnest({text}), unnest({text}), unnest({text}), unnest({text}), {shared};

-- name: update_runs
UPDATE runs SET
    summarized = new.summarized, seq = new.seq, head = new.head, state = new.state, step_count = new.step_count,
    stop_reason = new.stop_reason, detail = new.detail, output = new.output, finished_at = new.finished_at,
    progress = new.progress
FROM (
    SELECT unnest({text}), unnest({bool}), unnest({bigint}), unnest({text}), unnest({text}), unnest({int}),
    unnest({text}), unnest({text}), unnest({text}), unnest({timestamptz}), unnest({text})
) AS new (id, summarized, seq, head, state, step_count, stop_reason, detail, output, finished_at, progress)
WHERE runs.id = ANY(ARRAY[new.id]);

-- name: update_heads
UPDATE runs SET summarized = new.summarized, seq = new.seq, head = new.head
FROM (SELECT unnest({text}), unnest({bool}), unnest({bigint}), unnest({text})) AS new (id, summarized, seq, head)
WHERE runs.id = ANY(ARRAY[new.id]);

-- name: put_steps
INSERT INTO steps (run_id, name, round, position, state, attempts, output, root, gate, more)
SELECT unnest({text}), unnest({text}), unnest({int}), unnest({int}), unnest({text}),
    unnest({int}), unnest({text}), unnest({text}), unnest({text})::jsonb, unnest({text})
ON CONFLICT (run_id, name, round) DO UPDATE SET
    state = excluded.state, attempts = excluded.attempts, output = excluded.output, gate = excluded.gate,
    more = excluded.more;

-- name: insert_gates
INSERT INTO open_gates (id, tenant, run_id, name, round, opened_at)
SELECT *, {shared} FROM unnest({text}, {text}, {text}, {text}, {int}) ON CONFLICT DO NOTHING;

-- name: close_gates
DELETE FROM open_gates WHERE id = ANY({text});

-- name: put_gate_groups
-- A gate's groups only grow, when it escalates.
INSERT INTO gate_groups (gate_id, name, tenant, due_at, opened_at, barred)
SELECT gate_id, name, tenant, coalesce(due_at, '9999-01-01Z'),
    coalesce((SELECT opened_at FROM open_gates WHERE id = new.gate_id), {shared}), string_to_array(barred, ' ')
FROM unnest({text}, {text}, {text}, {timestamptz}, {text}) AS new (gate_id, name, tenant, due_at, barred)
ON CONFLICT (gate_id, name) DO UPDATE SET due_at = excluded.due_at, barred = excluded.barred;

-- name: delete_gate_groups
DELETE FROM gate_groups WHERE gate_id = ANY({text});

-- name: insert_run_tags
INSERT INTO run_tags (tenant, tag, run_id) SELECT unnest({text}), unnest({text}), unnest({text})
ON CONFLICT DO NOTHING;

-- name: delete_run_tags
DELETE FROM run_tags USING unnest({text}, {text}, {text}) AS old (tenant, tag, run_id)
WHERE run_tags.tenant = ANY(ARRAY[old.tenant]) AND run_tags.tag = old.tag AND run_tags.run_id = old.run_id;

-- name: assume
SELECT assume({shared}, {shared}, {text}, {text}, {text}, {text}, {text}, {text}, {text});

-- name: nothing
SELECT;
