-- name: offered_schemas
SELECT role, name, version, input_schema, output_schema FROM unnest($2::text[], $3::text[], $4::int[]) AS wanted (r, n, v)
CROSS JOIN LATERAL (SELECT * FROM skills WHERE tenant = $1 AND role = r AND name = n AND version = v LIMIT 1) AS skill;

-- name: plans_at_gates
SELECT gate.name, gate.digest FROM unnest($2::text[], $3::int[]) AS wanted (n, r)
CROSS JOIN LATERAL (
    SELECT name, gate ->> 'digest' AS digest FROM steps WHERE run_id = $1 AND name = n AND round = r LIMIT 1
) AS gate;
