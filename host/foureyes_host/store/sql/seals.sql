-- name: get_log
SELECT size, coalesce(sealed, 0) AS sealed, sealed_at, checkpoint, alarm, copied, stamped, copy_fault, stamp_fault
FROM logs LEFT JOIN seals ON seals.tenant = $1 WHERE logs.tenant = $1;

-- name: every_tenant
SELECT name FROM tenants;

-- name: last_unsequenced
SELECT max(id) FROM unsequenced WHERE tenant = $1 AND id <= $2;

-- name: put_checkpoint
WITH kept AS (
    INSERT INTO log_subtrees (tenant, start, width, hash)
    SELECT $1, * FROM unnest($5::bigint[], $6::bigint[], $7::bytea[]) ON CONFLICT DO NOTHING
)
INSERT INTO seals (tenant, sealed, checkpoint, sealed_at) VALUES ($1, $2, $3, $4)
ON CONFLICT (tenant) DO UPDATE SET sealed = $2, checkpoint = $3, sealed_at = $4, alarm = NULL WHERE seals.sealed <= $2;

-- name: put_copies
INSERT INTO seals (tenant, copied, stamped, copy_fault, stamp_fault) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (tenant) DO UPDATE SET copied = $2, stamped = $3, copy_fault = $4, stamp_fault = $5;

-- name: raise_alarm
INSERT INTO seals (tenant, alarm) VALUES ($1, $2)
ON CONFLICT (tenant) DO UPDATE SET alarm = $2 WHERE seals.alarm IS NULL RETURNING tenant;

-- name: get_subtrees
SELECT kept.start, kept.width, hash FROM unnest($2::bigint[], $3::bigint[]) AS wanted (start, width)
CROSS JOIN LATERAL (
    SELECT * FROM log_subtrees WHERE tenant = $1 AND start = wanted.start AND width = wanted.width LIMIT 1
) AS kept;

-- name: put_export
INSERT INTO exports (tenant, id, size, checkpoint, statement) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING;

-- name: get_export
SELECT * FROM exports WHERE tenant = $1 AND id = $2;

-- name: recent_exports
-- A proof from one that ends in an archive would have to read that, so it is made only when it is asked for.
SELECT size FROM (SELECT size FROM exports WHERE tenant = $1 ORDER BY id DESC LIMIT 50) AS recent
WHERE size >= coalesce((SELECT stop FROM archives WHERE tenant = $1 ORDER BY number DESC LIMIT 1), 0);

-- name: first_position_since
-- Commits are placed in the order in which they became visible, which their times follow only to within minutes.
SELECT min(start + 0) FROM log_segments WHERE tenant || '' = $1 AND ts >= $2
    AND ts <= (SELECT ts FROM log_segments WHERE tenant || '' = $1 AND ts >= $2 ORDER BY ts LIMIT 1) + interval '5 minutes';

-- name: last_position_before
SELECT max(start + size) FROM log_segments WHERE tenant || '' = $1 AND ts < $2
    AND ts >= (SELECT ts FROM log_segments WHERE tenant || '' = $1 AND ts < $2 ORDER BY ts DESC LIMIT 1) - interval '5 minutes';

-- name: segment_at
SELECT * FROM log_segments WHERE tenant = $1 AND start = $2;

-- name: may_alter_records
SELECT has_table_privilege('records', 'UPDATE, DELETE, TRUNCATE');
