-- name: get_key
SELECT *, expires_at <= clock_timestamp() + $2::interval AS has_expired FROM keys WHERE id = $1;

-- name: list_keys
SELECT * FROM keys WHERE tenants <@ $1::text[] ORDER BY id;

-- name: roles_of_principal
SELECT unnest(roles) FROM keys WHERE principal = $1 AND tenants || former_tenants && $2::text[]
UNION SELECT unnest(roles) FROM people WHERE tenant = ANY($2::text[]) AND principal = $1;

-- name: people_of
-- A row for each live key and each sign-in, agents' keys too.
SELECT principal, roles, groups FROM keys
WHERE tenants @> ARRAY[$1::text] AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > $2)
UNION ALL SELECT principal, roles, groups FROM people WHERE tenant = $1;

-- name: count_admin_keys
SELECT count(DISTINCT principal) FROM keys
WHERE tenants @> ARRAY[$1::text] AND 'admin' = ANY(roles) AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > $2);

-- name: insert_key
INSERT INTO keys (id, secret_hash, principal, tenants, roles, groups, confined, sponsor, created_at, expires_at, origin)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $1) RETURNING *;

-- name: rotate_key
-- The successor takes the old key's scope and end. A key has one successor at most, and the grace of those
-- before it ends.
WITH old AS (
    UPDATE keys SET expires_at = least(expires_at, $5), is_rotated = true
    FROM (SELECT expires_at AS end_at FROM keys WHERE id = $1) AS before
    WHERE id = $1 AND revoked_at IS NULL AND NOT is_rotated RETURNING keys.*, end_at
), older AS (
    UPDATE keys SET expires_at = $4
    WHERE principal = (SELECT principal FROM old) AND origin = (SELECT origin FROM old) AND is_rotated AND expires_at > $4
)
INSERT INTO keys (id, secret_hash, principal, tenants, roles, groups, confined, sponsor, created_at, expires_at, origin)
SELECT $2, $3, principal, tenants, roles, groups, confined, sponsor, $4, end_at, origin FROM old RETURNING *;

-- name: tenants_of_rotations
-- Those that the key serves, with every key that it was rotated from or into, unless it has been revoked.
WITH named AS (SELECT principal, origin FROM keys WHERE id = $1 AND revoked_at IS NULL)
SELECT DISTINCT unnest(tenants) FROM keys JOIN named USING (principal, origin) WHERE revoked_at IS NULL;

-- name: revoke_key
-- With every key that it was rotated from or into.
WITH named AS (SELECT principal, origin FROM keys WHERE id = $1 AND revoked_at IS NULL)
UPDATE keys SET revoked_at = $2
WHERE principal = (SELECT principal FROM named) AND origin = (SELECT origin FROM named) AND revoked_at IS NULL
RETURNING id, principal, tenants;

-- name: get_tenants
SELECT * FROM tenants WHERE name = ANY($1::text[]);

-- name: put_tenant
INSERT INTO tenants (name, revision, steward, rules, halts, halt_epoch, restored_at, signing, leavers)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
ON CONFLICT (name) DO UPDATE SET
    revision = excluded.revision, steward = excluded.steward, rules = excluded.rules, halts = excluded.halts,
    halt_epoch = excluded.halt_epoch, restored_at = excluded.restored_at, signing = excluded.signing,
    leavers = excluded.leavers;

-- name: open_runs_and_votes
-- Each open run, and whether an unsigned approval of it is yet to be used. A run that is running has a delivery.
SELECT id, version, EXISTS (
    SELECT FROM steps AS decided
    WHERE decided.run_id = runs.id AND coalesce(gate ->> 'outcome', 'approved') = 'approved'
        AND gate @? '$.votes[*] ? (!exists(@.is_signed))'
        AND (gate -> 'used' = '[]' OR EXISTS (
            SELECT FROM steps WHERE run_id = runs.id AND state IN ('queued', 'dead')
                AND more::jsonb ->> 'approval' = decided.name || '.' || decided.round
        ))
)
FROM runs
WHERE state <> 'finished' AND id = ANY(ARRAY(
    SELECT run_id FROM unnest($2::text[]) AS state (tag)
    CROSS JOIN LATERAL (SELECT run_id FROM run_tags WHERE tenant = $1 AND tag = state.tag ORDER BY run_id) AS tagged
    UNION SELECT run_id FROM deliveries WHERE tenant = $1
))
ORDER BY id;

-- name: get_guards
SELECT skill, workflow, body FROM guards WHERE tenant = $1;

-- name: put_guard
INSERT INTO guards (tenant, skill, workflow, body) VALUES ($1, $2, $3, $4)
ON CONFLICT (tenant, skill) DO UPDATE SET body = excluded.body;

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
), current AS (
    INSERT INTO workflows (tenant, name, version, published_by, published_at, seconded_by, number)
    VALUES ($1, $2, $3, $4, $5, $8, 1 + (SELECT count(*) FROM publications WHERE tenant = $1 AND name = $2))
    ON CONFLICT (tenant, name) DO UPDATE SET
        version = excluded.version, published_by = excluded.published_by, published_at = excluded.published_at,
        seconded_by = excluded.seconded_by, number = workflows.number + 1
    RETURNING *
)
INSERT INTO publications SELECT *, $9::text FROM current;

-- name: retire_workflow
DELETE FROM workflows WHERE tenant = $1 AND name = $2 RETURNING version;

-- name: list_publications
SELECT * FROM publications WHERE tenant = $1 AND name = $2 AND number < $3::bigint ORDER BY number DESC LIMIT 100;

-- name: list_skills
SELECT * FROM skills WHERE tenant = $1 ORDER BY role, name, version;

-- name: put_definition
INSERT INTO definitions (version, body) VALUES ($1, $2) ON CONFLICT DO NOTHING;
