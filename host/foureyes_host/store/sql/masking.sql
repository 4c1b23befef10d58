-- name: versions_of_runs
SELECT id, version FROM runs WHERE id = ANY($1::text[])
UNION ALL SELECT found.id, version FROM unnest($1::text[]) AS wanted (id)
CROSS JOIN LATERAL (SELECT * FROM departed WHERE packed_id = packed(wanted.id) LIMIT 1) AS found;
