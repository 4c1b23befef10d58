-- name: put_rosters
-- Replaces all that the host $1 has said, and clears up after hosts that have died.
WITH gone AS (
    DELETE FROM rosters
    WHERE CASE WHEN host = $1 THEN tenant <> ALL($2::text[]) ELSE seen_at < clock_timestamp() - interval '1 hour' END
)
INSERT INTO rosters (tenant, host, workers, seen_at)
SELECT tenant, $1, workers, clock_timestamp() FROM unnest($2::text[], $3::text[]) AS new (tenant, workers)
ON CONFLICT (tenant, host) DO UPDATE SET workers = excluded.workers, seen_at = excluded.seen_at;

-- name: list_rosters
SELECT workers, seen_at FROM rosters WHERE tenant = $1 AND seen_at > clock_timestamp() - $2::interval ORDER BY seen_at;

-- name: count_leases
SELECT principal, worker, count(*) FROM deliveries WHERE state = 'leased' AND tenant || '' = $1 GROUP BY 1, 2;

-- name: list_topics
SELECT name FROM stages WHERE tenant = $1 UNION SELECT name FROM agent_types WHERE tenant = $1;

-- name: count_backlogs
-- Hops from each queue that has a ready row to the next. A message held behind another counts as ready.
WITH RECURSIVE queues (name) AS (
    (SELECT queue FROM deliveries WHERE state = 'ready' AND queue > '' ORDER BY queue LIMIT 1)
    UNION ALL
    SELECT queue FROM queues
    CROSS JOIN LATERAL (SELECT queue FROM deliveries WHERE state = 'ready' AND queue > name ORDER BY queue LIMIT 1) AS next
)
SELECT name AS queue, 'ready' AS state, count(*), min(due_at) FROM queues
CROSS JOIN LATERAL (
    SELECT due_at FROM deliveries WHERE state = 'ready' AND queue = name AND tenant = $1 ORDER BY due_at LIMIT $2
) AS lane
GROUP BY name
UNION ALL
SELECT queue, state, count(*), NULL FROM (
    (SELECT queue, 'running' AS state FROM deliveries WHERE state = 'leased' AND tenant || '' = $1 LIMIT $2)
    UNION ALL (SELECT queue, state FROM deliveries WHERE state = 'parked' AND tenant = $1 LIMIT $2)
    UNION ALL (SELECT queue, state FROM deliveries WHERE state = 'dead' AND tenant = $1 LIMIT $2)
    UNION ALL (
        SELECT queue, 'ready' FROM deliveries
        WHERE expires_at IS NOT NULL AND tenant = $1 AND queue >= 'stateful:' AND queue < 'stateful;' AND state = 'held'
        LIMIT $2
    )
) AS others
GROUP BY queue, state;

-- name: list_activity
SELECT hour, measure, amount FROM activity WHERE tenant = $1 AND hour >= $2;

-- name: sum_oversight
-- $6 is one workflow or empty, $7 one to leave out, and $8 whether people's sums are wanted.
SELECT period, workflow, person, measure, sum(amount) AS amount
FROM unnest($2::int[], $3::boolean[], $4::timestamptz[], $5::timestamptz[]) AS span (period, is_days, since, until)
CROSS JOIN LATERAL (
    SELECT workflow, person, measure, sum(amount) AS amount FROM oversight
    WHERE tenant = $1 AND is_day = is_days AND start >= since AND start < until
        AND $6 IN ('', workflow) AND workflow <> $7 AND (person <> '') = $8
    GROUP BY 1, 2, 3
) AS sums
GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4 LIMIT $9;
