-- name: clear_claim_rules
DELETE FROM claim_rules WHERE tenant = $1;

-- name: insert_claim_rule
INSERT INTO claim_rules (tenant, position, digest, roles, groups) VALUES ($1, $2, $3, $4, $5);

-- name: matching_claim_rules
SELECT tenant, roles, groups FROM claim_rules WHERE digest = ANY($1::bytea[]);

-- name: tenants_of_agent
-- Revoked keys count: the records still tell of that agent by this name.
SELECT DISTINCT unnest(tenants || former_tenants) FROM keys WHERE principal = $1 AND NOT roles <@ $2::text[];

-- name: sign_ins_of
SELECT tenant, roles, groups, issued_at FROM people WHERE principal = $1 AND principal <> '';

-- name: put_person
INSERT INTO people (tenant, principal, roles, groups, issued_at) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (tenant, principal) DO UPDATE SET
    roles = excluded.roles, groups = excluded.groups, issued_at = greatest(people.issued_at, excluded.issued_at);

-- name: rules_of_tenants
SELECT rules FROM tenants WHERE name = ANY($1::text[]);

-- name: names_of_account
SELECT name, principal FROM accounts WHERE issuer = $1 AND subject = $2;

-- name: last_holder_of_name
SELECT principal FROM accounts WHERE name = $1 ORDER BY position DESC LIMIT 1;

-- name: accounts_of_principal
SELECT issuer, name FROM accounts WHERE principal = $1 ORDER BY position DESC;

-- name: is_principal_in_use
SELECT EXISTS (SELECT FROM accounts WHERE principal = $1) OR EXISTS (SELECT FROM keys WHERE principal = $1);

-- name: insert_account
INSERT INTO accounts (issuer, subject, name, principal) VALUES ($1, $2, $3, $4);

-- name: tenants_of_stray_keys
-- Where a live key has a name that is no account's principal.
SELECT DISTINCT unnest(tenants) FROM keys
WHERE principal = $1 AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > now())
    AND NOT EXISTS (SELECT FROM accounts WHERE principal = $1);

-- name: principal_behind_name
-- Of someone in these tenants who has signed in by this name, if the name is not itself an account's principal.
WITH named AS MATERIALIZED (SELECT principal, position FROM accounts WHERE name = $1)
SELECT principal FROM named JOIN people USING (principal)
WHERE tenant = ANY($2::text[]) AND NOT EXISTS (SELECT FROM accounts WHERE principal = $1)
ORDER BY position DESC LIMIT 1;
