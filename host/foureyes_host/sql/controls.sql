-- name: get_key
SELECT * FROM keys WHERE id = $1;

-- name: list_keys
SELECT * FROM keys WHERE tenants <@ $1::text[] ORDER BY id;

-- name: tenants_have_keys
SELECT EXISTS (SELECT FROM keys WHERE tenants && $1::text[]);

-- name: roles_of_principal
SELECT DISTINCT unnest(roles) FROM keys WHERE principal = $1 AND tenants && $2::text[];

-- name: insert_key
INSERT INTO keys (id, secret_hash, principal, tenants, roles, groups, confined, created_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8) RETURNING *;

-- name: revoke_key
UPDATE keys SET revoked_at = $2 WHERE id = $1 AND revoked_at IS NULL RETURNING principal;

-- name: get_definition
SELECT body FROM definitions WHERE version = $1;

-- name: current_versions
SELECT wanted.*, version FROM unnest($1::text[], $2::text[]) AS wanted (tenant, name)
JOIN workflows ON workflows.tenant = ANY(ARRAY[wanted.tenant]) AND workflows.name = wanted.name;

-- name: list_workflows
SELECT * FROM workflows WHERE tenant = $1 AND $2 IN ('', name) ORDER BY name;

-- name: publish_workflow
WITH stored AS (
    INSERT INTO definitions (version, body) VALUES ($3, $6) ON CONFLICT DO NOTHING
), closed AS (
    INSERT INTO stages (tenant, name) SELECT $1, unnest($7::text[]) ON CONFLICT DO NOTHING
)
INSERT INTO workflows (tenant, name, version, published_by, published_at) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (tenant, name) DO UPDATE SET
    version = excluded.version, published_by = excluded.published_by, published_at = excluded.published_at
RETURNING *;

-- name: get_rules
SELECT body FROM rules WHERE tenant = $1;

-- name: set_rules
INSERT INTO rules (tenant, body, concurrency) VALUES ($1, $2, $3)
ON CONFLICT (tenant) DO UPDATE SET body = excluded.body, concurrency = excluded.concurrency;

-- name: list_skills
SELECT * FROM skills WHERE tenant = $1 ORDER BY role, name, version;

-- name: put_definition
INSERT INTO definitions (version, body) VALUES ($1, $2) ON CONFLICT DO NOTHING;
