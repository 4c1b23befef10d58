-- name: search_runs
-- Newest first. The first tag finds the runs, and they must have the others too.
SELECT run.* FROM run_tags found
CROSS JOIN LATERAL (SELECT * FROM runs WHERE id = found.run_id LIMIT 1) AS run
WHERE found.tenant = $1 AND found.tag = ($9::text[])[1] AND found.run_id < $2 AND found.run_id >= $3
    AND created_at >= $4 AND created_at < $5 AND $6 IN ('', state) AND workflow <> $7
    AND (
        SELECT count(*) FROM unnest($9::text[]) AS needed (tag)
        CROSS JOIN LATERAL (SELECT FROM run_tags WHERE tenant = $1 AND tag = needed.tag AND run_id = found.run_id LIMIT 1) AS own
    ) = cardinality($9::text[])
ORDER BY found.run_id DESC LIMIT $8;

-- name: runs_among
-- Those of the runs $2 that have the tags $8, in that order.
SELECT run.* FROM unnest($2::text[]) WITH ORDINALITY AS wanted (id, place)
CROSS JOIN LATERAL (SELECT * FROM runs WHERE id = wanted.id LIMIT 1) AS run
WHERE tenant = $1 AND created_at >= $3 AND created_at < $4 AND $5 IN ('', state) AND workflow <> $6
    AND (
        SELECT count(*) FROM unnest($8::text[]) AS needed (tag)
        CROSS JOIN LATERAL (SELECT FROM run_tags WHERE tenant = $1 AND tag = needed.tag AND run_id = run.id LIMIT 1) AS own
    ) = cardinality($8::text[])
ORDER BY place LIMIT $7;

-- name: newest_with_references
-- Up to $4 runs before $3 for each, from the database, and as many from archives.
SELECT tag, found.* FROM unnest($2::text[]) AS wanted (tag) CROSS JOIN LATERAL (
    (SELECT run_id FROM run_tags WHERE tenant = $1 AND tag = wanted.tag AND run_id < $3 ORDER BY run_id DESC LIMIT $4)
    UNION ALL (
        SELECT unpacked(run_id) FROM (SELECT run_id FROM archived_tags WHERE mark = mark($1, wanted.tag) OFFSET 0) AS tagged
        WHERE unpacked(run_id) COLLATE "C" < $3 AND NOT (SELECT is_erased FROM archived_runs WHERE id = run_id)
        ORDER BY run_id DESC LIMIT $4
    )
) AS found;

-- name: completed_rollbacks
SELECT wanted.id, run.id FROM unnest($2::text[]) AS wanted (id)
CROSS JOIN LATERAL (
    SELECT run_id FROM run_tags WHERE tenant = $1 AND tag = 'of:' || wanted.id
    UNION ALL SELECT unpacked(run_id) FROM archived_tags WHERE mark = mark($1, 'of:' || wanted.id) OFFSET 0
) AS offspring
CROSS JOIN LATERAL (
    SELECT id, workflow, stop_reason FROM runs WHERE id = run_id
    UNION ALL SELECT id, workflow, stop_reason FROM departed WHERE packed_id = packed(run_id) LIMIT 1
) AS run
WHERE workflow = 'rollback' AND stop_reason = 'completed';

-- name: principals_called
-- With those who have left.
SELECT principal FROM keys
WHERE $1 = ANY(tenants || former_tenants) AND $2 IN (split_part(principal, '/', -1), split_part(principal, '@', 1))
UNION SELECT principal FROM people WHERE tenant = $1 AND principal > $2 || '@' AND principal < $2 || 'A';

-- name: published_versions
SELECT DISTINCT version FROM publications WHERE tenant = $1;

-- name: given_names
-- The first $2 tags that name a reference, of the database's runs and of archived ones. It hops from each to the next.
WITH RECURSIVE names (tag) AS (
    SELECT 'name:' COLLATE "C"
    UNION ALL
    SELECT next.tag FROM names CROSS JOIN LATERAL (
        SELECT tag FROM run_tags WHERE tenant = $1 AND tag > names.tag AND tag < 'name;' ORDER BY tag LIMIT 1
    ) AS next
)
(SELECT tag FROM names OFFSET 1 LIMIT $2)
UNION (
    SELECT DISTINCT tag FROM run_profiles CROSS JOIN unnest(tags) AS own (tag)
    WHERE tenant = $1 AND left(tag, 5) = 'name:' ORDER BY tag LIMIT $2
);

-- name: tiles_with_any
SELECT DISTINCT start FROM unnest($2::text[]) AS wanted (tag) CROSS JOIN LATERAL (
    SELECT start FROM log_tags WHERE tenant = $1 AND tag = wanted.tag AND start >= $3 AND start < $4 ORDER BY start LIMIT 100
) AS found
ORDER BY start LIMIT 100;

-- name: search_tiles
-- The starts of those that have all of these tags.
SELECT start FROM log_tags found
WHERE tenant = $1 AND tag = ($2::text[])[1] AND start >= $3 AND start < $4
    AND (
        SELECT count(*) FROM unnest($2::text[]) AS needed (tag)
        CROSS JOIN LATERAL (SELECT FROM log_tags WHERE tenant = $1 AND tag = needed.tag AND start = found.start LIMIT 1) AS own
    ) = cardinality($2::text[])
ORDER BY start LIMIT 100;
