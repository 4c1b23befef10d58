-- name: queue_metrics
-- This one reads the whole queue, but only when it is scraped.
SELECT tenant, queue,
    count(*) FILTER (WHERE state IN ('ready', 'parked') OR state = 'held' AND run_id IS NULL) AS backlog,
    coalesce(extract(epoch FROM clock_timestamp() + $1::interval - min(due_at) FILTER (WHERE state = 'ready')), 0)
        AS oldest_wait_seconds,
    count(*) FILTER (WHERE cause IS NOT NULL AND attempt > attempt_base AND state IN ('ready', 'leased')) AS retrying,
    count(*) FILTER (WHERE state = 'held' AND run_id IS NOT NULL) AS waiting_steps,
    count(*) FILTER (WHERE state = 'dead') AS dead_letters
FROM deliveries GROUP BY tenant, queue;

-- name: known_topics
SELECT tenant, name FROM stages UNION SELECT tenant, name FROM agent_types;

-- name: tenant_metrics
SELECT name AS tenant,
    (SELECT count(*) FROM open_gates WHERE tenant <> '' AND tenant = tenants.name) AS open_gates,
    coalesce(size - signed, 0) + coalesce(waiting.records, 0) AS unsealed_records,
    coalesce(extract(epoch FROM clock_timestamp() + $1::interval - least(waiting.since, (
        SELECT ts FROM log_segments WHERE tenant = tenants.name AND start <= signed AND signed < logs.size
        ORDER BY start DESC LIMIT 1
    ))), 0) AS sealing_lag_seconds,
    (alarm IS NOT NULL)::int AS audit_alarm,
    (copy_fault IS NOT NULL)::int AS copy_fault,
    (stamp_fault IS NOT NULL)::int AS stamp_fault,
    greatest(
        (SELECT count(fault) FROM archivers WHERE tenant = tenants.name),
        (SELECT 1 FROM archives WHERE tenant || '!' = tenants.name || '!' AND fault IS NOT NULL ORDER BY number + 0 LIMIT 1)
    ) AS archive_fault
FROM tenants
LEFT JOIN logs ON logs.tenant = ANY(ARRAY[name])
LEFT JOIN seals ON seals.tenant = ANY(ARRAY[name])
CROSS JOIN coalesce(sealed, 0) AS signed
LEFT JOIN (
    SELECT tenant, sum(size) AS records, min(ts) AS since FROM unsequenced GROUP BY tenant
) AS waiting ON waiting.tenant = name;
