-- name: stages_of
SELECT tenant, name FROM stages WHERE tenant = ANY($1::text[]);

-- name: agent_types_of
SELECT * FROM agent_types WHERE tenant = ANY($1::text[]);

-- name: subscriptions_of
SELECT * FROM subscriptions WHERE tenant = ANY($1::text[]);

-- name: insert_agent_types
INSERT INTO agent_types (tenant, name, principal) SELECT * FROM unnest($1::text[], $2::text[], $3::text[]);

-- name: insert_subscriptions
INSERT INTO subscriptions (tenant, agent_type, topic_type, is_prefix, id, created_at)
SELECT unnest($1::text[]), $2, $3, $4, $5, $6;

-- name: delete_subscription
DELETE FROM subscriptions WHERE tenant = $1 AND id = $2;

-- name: put_skills
INSERT INTO skills (tenant, role, name, version, description, input_schema, output_schema, offered_at)
SELECT tenant, skill.*, $8
FROM unnest($1::text[]) AS tenant,
    unnest($2::text[], $3::text[], $4::int[], $5::text[], $6::bytea[], $7::bytea[]) AS skill
ON CONFLICT (tenant, role, name, version) DO UPDATE SET
    description = excluded.description, input_schema = excluded.input_schema,
    output_schema = excluded.output_schema, offered_at = excluded.offered_at;

-- name: get_sends
SELECT * FROM sends WHERE id = ANY($1::text[]);

-- name: put_sends
INSERT INTO sends (id, attempt, delivery_id, reply, created_at)
SELECT *, $5 FROM unnest($1::text[], $2::int[], $3::text[], $4::text[])
ON CONFLICT (id) DO UPDATE SET
    attempt = excluded.attempt, delivery_id = excluded.delivery_id, reply = excluded.reply,
    created_at = excluded.created_at;

-- name: get_replies
SELECT sends.id, reply, payloads.body FROM sends
LEFT JOIN payloads ON payloads.chain = reply::json ->> 'chain' AND payloads.digest = reply::json ->> 'digest'
WHERE sends.id = ANY($1::text[]) AND reply IS NOT NULL;

-- name: forget_sends
DELETE FROM sends WHERE id = ANY(ARRAY(
    SELECT id FROM sends
    WHERE created_at < (SELECT clock_timestamp() + $1::interval - interval '1 day')
        AND (delivery_id IS NULL OR reply IS NOT NULL)
    LIMIT 10000 FOR UPDATE SKIP LOCKED
));

-- name: notify
SELECT pg_notify('foureyes', $1);
