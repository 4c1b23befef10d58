-- name: due
-- Up to $2 of each kind. A lease's end is not in `timers`, so that a heartbeat changes no index.
(
    SELECT 'lease', tenant, id FROM deliveries
    WHERE state = 'leased' AND lease_expires_at <= (SELECT clock_timestamp() + $1::interval) LIMIT $2
) UNION ALL (
    SELECT 'message', tenant, id FROM deliveries
    WHERE expires_at <= (SELECT clock_timestamp() + $1::interval) ORDER BY expires_at LIMIT $2
) UNION ALL (
    SELECT CASE WHEN starts_with(id, 'schedule/') THEN 'schedule' ELSE 'timer' END, tenant, id FROM timers
    WHERE due_at <= (SELECT clock_timestamp() + $1::interval) ORDER BY due_at LIMIT $2
);

-- name: set_timers
INSERT INTO timers (id, tenant, due_at) SELECT * FROM unnest({text}, {text}, {timestamptz})
ON CONFLICT (id) DO UPDATE SET due_at = excluded.due_at;

-- name: clear_timers
DELETE FROM timers WHERE id = ANY({text});

-- name: until_next_timer
SELECT due_at - moment.now FROM (SELECT clock_timestamp() + $1::interval) AS moment (now)
CROSS JOIN LATERAL (SELECT due_at FROM timers WHERE due_at > moment.now ORDER BY due_at LIMIT 1) AS timer;
