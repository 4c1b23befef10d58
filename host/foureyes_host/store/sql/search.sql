-- name: search_runs
-- Newest first. The first tag finds the runs, and they must have the others too.
SELECT run.* FROM run_tags found
CROSS JOIN LATERAL (SELECT * FROM runs WHERE id = found.run_id LIMIT 1) AS run
WHERE found.tenant = $1 AND found.tag = ($9::text[])[1] AND found.run_id < $2 AND found.run_id >= $3
    AND created_at >= $4 AND created_at < $5 AND $6 IN ('', state) AND workflow <> $7
    AND (
        SELECT count(*) FROM run_tags WHERE tenant = $1 AND tag = ANY($9::text[]) AND run_id = found.run_id
    ) = cardinality($9::text[])
ORDER BY found.run_id DESC LIMIT $8;

-- name: search_tiles
-- The starts of those that have all of these tags.
SELECT start FROM log_tags found
WHERE tenant = $1 AND tag = ($2::text[])[1] AND start >= $3 AND start < $4
    AND (
        SELECT count(*) FROM log_tags WHERE tenant = $1 AND tag = ANY($2::text[]) AND start = found.start
    ) = cardinality($2::text[])
ORDER BY start LIMIT 100;
