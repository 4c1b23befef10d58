-- name: expired
(
    SELECT 'lease', tenant, id FROM deliveries
    WHERE state = 'leased' AND lease_expires_at <= (SELECT clock_timestamp() + $1::interval) LIMIT 1000
) UNION ALL (
    SELECT 'message', tenant, id FROM deliveries
    WHERE expires_at <= (SELECT clock_timestamp() + $1::interval) ORDER BY expires_at LIMIT 1000
) UNION ALL (
    SELECT 'alarm', '', run_id FROM alarms
    WHERE due_at <= (SELECT clock_timestamp() + $1::interval) ORDER BY due_at LIMIT 100
) UNION ALL (
    SELECT 'gate', tenant, id FROM open_gates
    WHERE due_at <= (SELECT clock_timestamp() + $1::interval) ORDER BY due_at LIMIT 500
);
