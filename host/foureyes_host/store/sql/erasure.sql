-- name: tagged_runs
SELECT found.run_id FROM unnest($2::text[]) AS wanted (tag)
CROSS JOIN LATERAL (SELECT run_id FROM run_tags WHERE tenant = $1 AND tag = wanted.tag ORDER BY run_id LIMIT $3) AS found;

-- name: references_of
-- The lock keeps the planner from reading all of the primary key's index instead.
SELECT tag FROM run_tags WHERE run_id = ANY($1::text[]) AND left(tag, 4) = 'ref:' FOR KEY SHARE;

-- name: erase_references
DELETE FROM run_tags WHERE run_id = ANY($1::text[]) AND left(tag, 4) = 'ref:';

-- name: erase_payloads
DELETE FROM payloads WHERE chain = ANY($1::text[]);

-- name: erase_payload
DELETE FROM payloads WHERE chain = $1 AND prefix = left($2, 20);

-- name: release_files
DELETE FROM run_files WHERE run_id = ANY($1::text[]) RETURNING sha256;

-- name: lock_files_alone
SELECT FROM files WHERE sha256 = ANY($2::text[]) AND tenant = $1 FOR UPDATE;

-- name: files_of_no_run
SELECT id FROM files WHERE sha256 = ANY($2::text[]) AND tenant = $1
    AND (SELECT true FROM run_files WHERE run_files.tenant || run_files.sha256 = $1 || files.sha256 LIMIT 1) IS NULL;

-- name: insert_hold
INSERT INTO holds (tenant, id, tag, placed_by, placed_at, payload) VALUES ($1, $2, $3, $4, $5, $6);

-- name: list_holds
SELECT holds.*, salt, body,
    left(tag, 4) = 'ref:' AND (
        SELECT run_id FROM run_tags WHERE tenant = $1 AND tag = holds.tag ORDER BY run_id LIMIT 1
    ) IS NULL AND (SELECT run_id FROM archived_tags WHERE mark = mark($1, holds.tag) LIMIT 1) IS NULL AS matches_no_run
FROM holds
LEFT JOIN LATERAL (SELECT salt, body FROM payloads WHERE chain = 'controls/' || $1 AND prefix = left(payload, 20) LIMIT 1) AS kept ON true
WHERE tenant = $1 ORDER BY id;

-- name: held_runs
SELECT run_id, tag FROM holds CROSS JOIN LATERAL (
    SELECT holds.tag AS run_id
    UNION ALL SELECT run_id FROM run_tags WHERE tenant = $1 AND run_tags.tag = holds.tag
    UNION ALL SELECT unpacked(run_id) FROM archived_tags WHERE mark = mark($1, holds.tag) OFFSET 0
) AS held
WHERE tenant = $1;

-- name: delete_hold
DELETE FROM holds WHERE tenant = $1 AND id = $2;
