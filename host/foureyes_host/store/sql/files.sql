-- name: begin_file
INSERT INTO files (id, tenant, unused_since) VALUES ($1, $2, clock_timestamp() + $3::interval);

-- name: insert_file_part
INSERT INTO file_parts (file_id, part, data) VALUES ($1, $2, $3);

-- name: lock_file_hash
SELECT pg_advisory_xact_lock(hashtextextended($1 || $2, 0));

-- name: renew_file
UPDATE files SET unused_since = CASE WHEN unused_since IS NOT NULL THEN clock_timestamp() + $3::interval END
WHERE sha256 = $2 AND tenant = $1 RETURNING id;

-- name: complete_file
UPDATE files SET sha256 = $2, size = $3, parts = $4 WHERE id = $1 RETURNING id;

-- name: delete_files
WITH parts AS (DELETE FROM file_parts WHERE file_id = ANY($1::text[])),
    gone AS (DELETE FROM files WHERE id = ANY($1::text[]) RETURNING *)
INSERT INTO loose_files (tenant, name, state)
SELECT tenant, archived_as || to_char(generate_series(0, gone.parts - 1), 'FM"-"0000'), 'dropped'
FROM gone WHERE archived_as IS NOT NULL;

-- name: unused_files
SELECT id FROM files WHERE unused_since < (SELECT clock_timestamp() + $1::interval - interval '1 day')
LIMIT 10 FOR UPDATE SKIP LOCKED;

-- name: lock_files
-- The lock keeps them from being deleted as unused before this transaction has referred to them.
SELECT file.* FROM unnest($2::text[]) AS wanted (sha256)
CROSS JOIN LATERAL (SELECT sha256, size FROM files WHERE sha256 = wanted.sha256 AND tenant = $1 LIMIT 1 FOR KEY SHARE) AS file;

-- name: use_files
WITH used AS (
    UPDATE files SET unused_since = NULL
    WHERE sha256 = ANY($2::text[]) AND tenant = $1 AND unused_since + '0'::interval IS NOT NULL
)
INSERT INTO run_files (run_id, sha256, step, tenant) SELECT $3, unnest($2::text[]), $4, $1 ON CONFLICT DO NOTHING;

-- name: files_of_run
SELECT sha256, size, step FROM unnest($3::text[]) AS wanted (sha256)
CROSS JOIN LATERAL (SELECT step FROM run_files WHERE run_id = $2 AND sha256 = wanted.sha256 OFFSET 0) AS used
CROSS JOIN LATERAL (SELECT size FROM files WHERE sha256 = wanted.sha256 AND tenant = $1 LIMIT 1) AS file;

-- name: read_file_part
SELECT data, $3 + 1 = parts AS is_last, unused_since IS NULL AS is_used, archived_as
FROM (SELECT * FROM files WHERE sha256 = $2 AND tenant = $1 LIMIT 1) AS file
LEFT JOIN LATERAL (SELECT data FROM file_parts WHERE file_id = file.id AND part = $3 LIMIT 1) AS piece ON true
WHERE data IS NOT NULL OR (archived_as IS NOT NULL AND $3 < parts);

-- name: get_deliveries
SELECT * FROM deliveries WHERE id = ANY($1::text[]);
