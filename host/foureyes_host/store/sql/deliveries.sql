-- name: lock_deliveries
SELECT * FROM deliveries WHERE id = ANY($1::text[]) ORDER BY id FOR UPDATE;

-- name: claim_deliveries
-- The oldest few of each lane. The limit is inside the lateral join so that it counts locked rows only.
SELECT claimed.*
FROM unnest($1::text[], $2::text[], $3::int[]) AS lane (queue, tenant, wanted)
CROSS JOIN LATERAL (
    SELECT * FROM deliveries
    WHERE state = 'ready' AND queue = lane.queue AND tenant = lane.tenant AND due_at <= $4
    ORDER BY due_at, id LIMIT lane.wanted FOR UPDATE SKIP LOCKED
) AS claimed;

-- name: lock_free_runs
-- A claim holds deliveries before it has their runs, against the lock order, so it must not wait.
SELECT * FROM runs WHERE id = ANY($1::text[]) FOR UPDATE SKIP LOCKED;

-- name: insert_deliveries
INSERT INTO deliveries (
    id, state, due_at, attempt, attempt_base, reported, notes, effect_attempt, principal, worker,
    lease_expires_at, deadline, cause, error, expires_at, mailbox, position, waiter, losses, waits, history,
    bases, tenant, queue, run_id, envelope
)
SELECT unnest({text}), unnest({text}), unnest({timestamptz}), unnest({int}), unnest({int}),
    unnest({int}), unnest({int}), unnest({int}), unnest({text}), unnest({text}),
    unnest({timestamptz}), unnest({timestamptz}), unnest({text}), unnest({text}),
    unnest({timestamptz}), unnest({text}), unnest({bigint}), unnest({text}), unnest({int}),
    unnest({int}), unnest({text}), unnest({text}), unnest({text}), unnest({text}), unnest({text}), unnest({text});

-- name: update_deliveries
-- Only a heartbeat moves the end of a lease, and a stall may have put off its deadline.
UPDATE deliveries SET
    state = new.state, due_at = new.due_at, attempt = new.attempt, attempt_base = new.attempt_base,
    reported = new.reported, notes = new.notes, effect_attempt = new.effect_attempt,
    principal = new.principal, worker = new.worker, lease_expires_at = CASE
        WHEN new.state = 'leased' AND new.attempt = deliveries.attempt THEN deliveries.lease_expires_at
        ELSE new.lease_expires_at
    END, deadline = CASE
        WHEN new.state = 'leased' AND new.attempt = deliveries.attempt THEN greatest(deliveries.deadline, new.deadline)
        ELSE new.deadline
    END,
    cause = new.cause, error = new.error, expires_at = new.expires_at,
    mailbox = new.mailbox, position = new.position, waiter = new.waiter, losses = new.losses, waits = new.waits,
    history = new.history, bases = new.bases
FROM (
    SELECT unnest({text}), unnest({text}), unnest({timestamptz}), unnest({int}), unnest({int}),
    unnest({int}), unnest({int}), unnest({int}), unnest({text}), unnest({text}),
    unnest({timestamptz}), unnest({timestamptz}), unnest({text}), unnest({text}),
    unnest({timestamptz}), unnest({text}), unnest({bigint}), unnest({text}), unnest({int}),
    unnest({int}), unnest({text}), unnest({text})
) AS new (
    id, state, due_at, attempt, attempt_base, reported, notes, effect_attempt, principal, worker,
    lease_expires_at, deadline, cause, error, expires_at, mailbox, position, waiter, losses, waits, history, bases
)
WHERE deliveries.id = ANY(ARRAY[new.id]);

-- name: count_notes
UPDATE deliveries SET notes = new.notes, history = new.history, bases = new.bases
FROM (SELECT unnest({text}), unnest({int}), unnest({text}), unnest({text})) AS new (id, notes, history, bases)
WHERE deliveries.id = ANY(ARRAY[new.id]);

-- name: delete_deliveries
DELETE FROM deliveries WHERE id = ANY({text});

-- name: renew_leases
-- Returns the leases that are no longer held. One that is locked just now is held, and renewed next time.
-- Heartbeats come more often than a lease needs, so that a lost one is noticed soon. Most write nothing.
WITH held AS (
    SELECT deliveries.id, deliveries.attempt
    FROM unnest($1::text[], $2::bigint[]) AS lease (id, attempt)
    JOIN deliveries ON deliveries.id = ANY(ARRAY[lease.id]) AND deliveries.attempt = lease.attempt
    WHERE state || '' = 'leased' AND principal = $3 AND tenant || '' = ANY($4::text[])
), free AS (
    SELECT deliveries.id FROM held
    JOIN deliveries ON deliveries.id = ANY(ARRAY[held.id]) AND deliveries.attempt = held.attempt
    WHERE lease_expires_at < clock_timestamp() + $6::interval + $5::interval * 0.8
    FOR UPDATE OF deliveries SKIP LOCKED
), renewed AS (
    UPDATE deliveries SET lease_expires_at = least(clock_timestamp() + $6::interval + $5::interval, deadline)
    FROM free WHERE deliveries.id = ANY(ARRAY[free.id])
)
SELECT * FROM unnest($1::text[], $2::bigint[]) EXCEPT SELECT id, attempt FROM held;

-- name: excuse_stall
-- Puts off the timeout of all that a worker holds, but for the blocker's. Returns those leases, and that one.
-- The new deadline is past the lease's end, so that if the worker dies, these count as lost and not as timed out.
WITH held AS (
    SELECT id, attempt FROM deliveries
    WHERE state = 'leased' AND principal = $1 AND worker = $2 AND tenant || '' = ANY($3::text[])
    FOR UPDATE SKIP LOCKED
), excused AS (
    UPDATE deliveries SET deadline = greatest(deadline + $4::interval, clock_timestamp() + $8::interval + $7::interval * 2)
    FROM held
    WHERE deliveries.id = ANY(ARRAY[held.id]) AND (held.id, held.attempt) <> ($5, $6::bigint) AND deadline IS NOT NULL
)
SELECT id, attempt FROM held;

-- name: leased_after_losses
SELECT id, worker, losses FROM deliveries
WHERE state = 'leased' AND losses > 0 AND waiter IS NULL AND worker = ANY($1::text[]);

-- name: due_lanes
-- Hops from each tenant's oldest ready row to the next tenant's, so a backlog's length costs nothing.
WITH RECURSIVE heads (queue, tenant, due_at) AS (
    SELECT head.* FROM unnest($1::text[]) AS served (queue)
    CROSS JOIN LATERAL (
        SELECT queue, tenant, due_at FROM deliveries
        WHERE state = 'ready' AND queue = served.queue ORDER BY tenant, due_at LIMIT 1
    ) AS head
    UNION ALL
    SELECT head.* FROM heads
    CROSS JOIN LATERAL (
        SELECT queue, tenant, due_at FROM deliveries
        WHERE state = 'ready' AND queue = heads.queue AND tenant > heads.tenant
        ORDER BY tenant, due_at LIMIT 1
    ) AS head
)
SELECT queue, tenant FROM heads WHERE due_at <= clock_timestamp() + $2::interval;

-- name: unpark_tenant
-- Up to $3, from the run $2 on. Gives the last run, unless there were none.
WITH freed AS (
    UPDATE deliveries SET state = 'ready' WHERE id = ANY(ARRAY(
        SELECT id FROM deliveries WHERE state = 'parked' AND tenant = $1 AND run_id >= $2 ORDER BY run_id LIMIT $3
        FOR UPDATE
    ))
    RETURNING run_id
)
SELECT max(run_id) FROM freed;

-- name: unpark_run
UPDATE deliveries SET state = 'ready' WHERE state = 'parked' AND tenant = $1 AND run_id = $2;

-- name: started_effects
SELECT id FROM deliveries WHERE effect_attempt > 0 AND tenant = ANY($1::text[]);

-- name: try_cap_locks
-- Taken out of the lock order, so it must not wait.
SELECT tenant FROM unnest($1::text[]) AS tenant
WHERE pg_try_advisory_xact_lock(hashtext('foureyes caps'), hashtext(tenant));

-- name: leased_steps
SELECT id, queue, tenant FROM deliveries
WHERE state = 'leased' AND run_id IS NOT NULL AND tenant || '' = ANY($1::text[]);

-- name: count_waiting
-- For each tenant, up to $2 of the steps that no worker has. Hops from each queue with a ready row to the next.
WITH RECURSIVE queues (name) AS (
    (SELECT queue FROM deliveries WHERE state = 'ready' AND queue > 'step:' ORDER BY queue LIMIT 1)
    UNION ALL
    SELECT queue FROM queues
    CROSS JOIN LATERAL (SELECT queue FROM deliveries WHERE state = 'ready' AND queue > name ORDER BY queue LIMIT 1) AS next
)
SELECT wanted.tenant, (
    SELECT count(*) FROM (
        SELECT FROM queues CROSS JOIN LATERAL (
            SELECT FROM deliveries WHERE state = 'ready' AND queue = name AND tenant = wanted.tenant
            ORDER BY due_at LIMIT $2
        ) AS lane
        UNION ALL
        SELECT FROM deliveries WHERE state = 'parked' AND tenant = wanted.tenant
        LIMIT $2
    ) AS waiting
)
FROM unnest($1::text[]) AS wanted (tenant);
