-- name: clear_claim_rules
DELETE FROM claim_rules WHERE tenant = $1;

-- name: insert_claim_rule
INSERT INTO claim_rules (tenant, position, digest, roles, groups) VALUES ($1, $2, $3, $4, $5);

-- name: matching_claim_rules
SELECT tenant, roles, groups FROM claim_rules WHERE digest = ANY($1::bytea[]);

-- name: tenants_of_agent
-- Revoked keys count: the records still tell of that agent by this name.
SELECT DISTINCT unnest(tenants) FROM keys WHERE principal = $1 AND NOT roles <@ $2::text[];

-- name: sign_ins_of
SELECT tenant, roles, groups, issued_at FROM people WHERE principal = $1 AND principal <> '';

-- name: put_person
INSERT INTO people (tenant, principal, roles, groups, issued_at) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (tenant, principal) DO UPDATE SET
    roles = excluded.roles, groups = excluded.groups, issued_at = excluded.issued_at;
