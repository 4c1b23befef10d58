-- name: live_keys
SELECT * FROM keys
WHERE tenants @> ARRAY[$1::text] AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > $2) ORDER BY id;

-- name: keys_of_principal
-- Every key that it has ever had in the tenant.
SELECT * FROM keys WHERE principal = $2 AND $1 = ANY(tenants || former_tenants) ORDER BY id;

-- name: is_known
SELECT EXISTS (SELECT FROM keys WHERE principal = $1 AND tenants || former_tenants && $2::text[])
    OR EXISTS (SELECT FROM people WHERE tenant = ANY($2::text[]) AND principal = $1);

-- name: end_keys
-- In one tenant. A key that has others goes on there.
UPDATE keys SET
    revoked_at = CASE WHEN cardinality(tenants) = 1 THEN $3::timestamptz END,
    tenants = CASE WHEN cardinality(tenants) = 1 THEN tenants ELSE array_remove(tenants, $1) END,
    former_tenants = array_append(former_tenants, $1)
WHERE origin = ANY($2::text[]) AND tenants @> ARRAY[$1::text] AND revoked_at IS NULL
RETURNING id, principal;

-- name: end_sign_in
UPDATE people SET roles = '{}', groups = '{}' WHERE tenant = $1 AND principal = $2;

-- name: signed_in_people
SELECT principal FROM people WHERE tenant = $1;

-- name: tenants_of_leaver
SELECT name FROM tenants WHERE name = ANY($2::text[]) AND leavers ? $1;

-- name: gates_of_groups
SELECT DISTINCT gate_id FROM unnest($2::text[]) AS own (name) CROSS JOIN LATERAL (
    SELECT gate_id FROM gate_groups
    WHERE name <> '' AND tenant = $1 AND name = own.name ORDER BY due_at, opened_at, gate_id LIMIT $3
) AS urgent
ORDER BY gate_id;

-- name: open_proposals
SELECT gate_id AS id, workflow, requester FROM unnest(ARRAY['role-admin', 'role-operator']) AS own (name)
CROSS JOIN LATERAL (
    SELECT gate_id FROM gate_groups
    WHERE name <> '' AND tenant = $1 AND name = own.name ORDER BY due_at, opened_at, gate_id
) AS gate
CROSS JOIN LATERAL (SELECT workflow, requester FROM runs WHERE id = split_part(gate_id, '.', 1) LIMIT 1) AS run
WHERE workflow = ANY($2::text[]) ORDER BY gate_id;

-- name: responsible_for_waiting_runs
SELECT responsible, count(*) FROM unnest($2::text[]) AS state (tag)
CROSS JOIN LATERAL (SELECT run_id FROM run_tags WHERE tenant = $1 AND tag = state.tag ORDER BY run_id) AS tagged
CROSS JOIN LATERAL (SELECT responsible FROM runs WHERE id = run_id LIMIT 1) AS run
GROUP BY responsible;

-- name: count_forms
SELECT count(*) FROM open_forms WHERE tenant = $1 AND assignee = $2;

-- name: worker_keys
-- The latest rotation of each that is live and could be shared, with its offers.
SELECT *, ARRAY(SELECT tenant || ' ' || joiner FROM offers WHERE offers.origin = keys.origin) AS offers FROM keys
WHERE revoked_at IS NULL AND (expires_at IS NULL OR expires_at > $1) AND NOT is_rotated AND NOT confined
    AND NOT EXISTS (SELECT FROM unnest(roles) AS role WHERE role NOT LIKE 'worker:%')
ORDER BY principal, origin;

-- name: insert_offers
INSERT INTO offers (origin, tenant, joiner) SELECT unnest($1::text[]), $2, $3;

-- name: delete_offer
DELETE FROM offers WHERE origin = $1 AND tenant = $2 AND joiner = $3;

-- name: join_keys
UPDATE keys SET tenants = ARRAY(SELECT it FROM unnest(array_append(tenants, $1)) AS it ORDER BY it COLLATE "C")
WHERE origin = ANY($2::text[]) AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > $3)
RETURNING *;

-- name: close_stages
INSERT INTO stages (tenant, name) SELECT $1, unnest($2::text[]) ON CONFLICT DO NOTHING;
