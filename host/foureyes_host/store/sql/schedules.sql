-- name: list_schedules
SELECT schedules.*,
    (SELECT due_at FROM timers WHERE id = 'schedule/' || $1 || '/' || schedules.name) AS next_at,
    (SELECT coalesce(stop_reason, state) FROM runs WHERE id = last_run) AS last_status,
    (SELECT state <> 'finished' FROM runs WHERE id = last_run) AS is_last_open
FROM schedules WHERE tenant = $1 AND name BETWEEN $2 AND $3 ORDER BY name;

-- name: count_schedules
SELECT count(*) FROM schedules WHERE tenant = $1;

-- name: put_schedule
WITH timer AS (
    INSERT INTO timers (id, tenant, due_at) VALUES ('schedule/' || $1 || '/' || $2, $1, $16)
    ON CONFLICT (id) DO UPDATE SET due_at = excluded.due_at
)
INSERT INTO schedules (
    tenant, name, workflow, cron, zone, owner, input, set_by, seconded_by, set_at, change, backfill_from, last_run,
    pauses, skipped
)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)
ON CONFLICT (tenant, name) DO UPDATE SET (
    workflow, cron, zone, owner, input, set_by, seconded_by, set_at, change, backfill_from, last_run, pauses, skipped
) = ($3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15);

-- name: delete_schedule
WITH timer AS (DELETE FROM timers WHERE id = 'schedule/' || $1 || '/' || $2)
DELETE FROM schedules WHERE tenant = $1 AND name = $2;

-- name: taken_keys
SELECT wanted.key FROM unnest($2::text[]) AS wanted (key)
CROSS JOIN LATERAL (
    SELECT FROM runs WHERE tenant = $1 AND key = wanted.key
    UNION ALL SELECT FROM archived_runs WHERE key_mark = mark($1, wanted.key) LIMIT 1
) AS run;
