-- Each query gives a row for each series: a column for each label, and one for each gauge.

-- name: sealing_metrics
SELECT name AS tenant,
    coalesce(size - sealed, 0) + coalesce(waiting.records, 0) AS unsealed_records,
    extract(epoch FROM clock_timestamp() - sealed_at) AS last_seal_age_seconds,
    (alarm IS NOT NULL)::int AS audit_alarm
FROM tenants
LEFT JOIN logs ON logs.tenant = ANY(ARRAY[name])
LEFT JOIN (SELECT tenant, sum(cardinality(seqs)) AS records FROM unsequenced GROUP BY tenant) AS waiting
    ON waiting.tenant = name;
