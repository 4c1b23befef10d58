-- name: stages_of
SELECT tenant, name FROM stages WHERE tenant = ANY($1::text[]);

-- name: agent_types_of
SELECT * FROM agent_types WHERE tenant = ANY($1::text[]);

-- name: subscriptions_of
SELECT * FROM subscriptions WHERE tenant = ANY($1::text[]);

-- name: put_agent_types
INSERT INTO agent_types (tenant, name, principal, stateful)
SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::bool[])
ON CONFLICT (tenant, name) DO UPDATE SET stateful = excluded.stateful;

-- name: count_messages
UPDATE agent_types SET backlog = agent_types.backlog + more.backlog, dead = agent_types.dead + more.dead
FROM unnest({text}, {text}, {bigint}, {bigint}) AS more (tenant, name, backlog, dead)
WHERE agent_types.tenant = ANY(ARRAY[more.tenant]) AND agent_types.name = more.name;

-- name: first_in_mailboxes
SELECT first.* FROM unnest($1::text[], $2::int[]) AS wanted (mailbox, how_many)
CROSS JOIN LATERAL (
    SELECT * FROM deliveries WHERE mailbox = wanted.mailbox AND state <> 'dead'
    ORDER BY position LIMIT wanted.how_many
) AS first;

-- name: awaited_calls
SELECT id, waiter, coalesce(mailbox, id) AS callee FROM deliveries WHERE waiter IS NOT NULL AND tenant = $1;

-- name: get_states
SELECT * FROM agent_states WHERE mailbox = ANY($1::text[]);

-- name: put_states
INSERT INTO agent_states (mailbox, version, body) SELECT unnest({text}), unnest({text}), {bytea}
ON CONFLICT (mailbox) DO UPDATE SET version = excluded.version, body = excluded.body;

-- name: backlogs
SELECT envelope::json ->> 'agent_type' AS agent_type, envelope::json ->> 'topic' AS topic,
    count(*) FILTER (WHERE state <> 'dead') AS backlog, count(*) FILTER (WHERE state = 'dead') AS dead
FROM deliveries WHERE expires_at IS NOT NULL AND tenant = $1 AND envelope::json -> 'call' IS NULL
GROUP BY 1, 2;

-- name: abandon_events
UPDATE deliveries SET expires_at = $4
WHERE expires_at IS NOT NULL AND tenant = $1 AND queue = ANY($2::text[]) AND state IN ('held', 'ready')
    AND envelope::json ->> 'topic' = ANY($3::text[]) AND envelope::json -> 'call' IS NULL;

-- name: insert_subscriptions
INSERT INTO subscriptions (tenant, agent_type, topic_type, is_prefix, id, created_at)
SELECT unnest($1::text[]), $2, $3, $4, $5, $6;

-- name: delete_subscription
DELETE FROM subscriptions WHERE tenant = $1 AND id = $2;

-- name: put_skills
INSERT INTO skills (tenant, role, name, version, description, input_schema, output_schema, traits, offered_at)
SELECT tenant, skill.*, $9
FROM unnest($1::text[]) AS tenant,
    unnest($2::text[], $3::text[], $4::int[], $5::text[], $6::bytea[], $7::bytea[], $8::bytea[]) AS skill
ON CONFLICT (tenant, role, name, version) DO UPDATE SET
    description = excluded.description, input_schema = excluded.input_schema,
    output_schema = excluded.output_schema, traits = excluded.traits, offered_at = excluded.offered_at;

-- name: get_sends
SELECT * FROM sends WHERE id = ANY($1::text[]);

-- name: put_sends
INSERT INTO sends (id, attempt, delivery_id, reply, created_at)
SELECT *, {shared} FROM unnest({text}, {int}, {text}, {text})
ON CONFLICT (id) DO UPDATE SET
    attempt = excluded.attempt, delivery_id = excluded.delivery_id, reply = excluded.reply,
    created_at = excluded.created_at;

-- name: get_replies
SELECT sends.id, reply, payloads.salt, payloads.body FROM sends
LEFT JOIN payloads ON payloads.chain = ANY(ARRAY[reply::json ->> 'chain'])
    AND payloads.prefix = left(reply::json ->> 'digest', 20)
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
