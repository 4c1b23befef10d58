-- name: versions_of_runs
SELECT id, version FROM runs WHERE id = ANY($1::text[]);
