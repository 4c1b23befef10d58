-- When the host must next look at a run, or at one of its steps: a deadline, an expiry or an escalation.
CREATE TABLE timers (
    id text COLLATE "C" PRIMARY KEY,  -- the run's, or the step's
    tenant text COLLATE "C" NOT NULL,
    due_at timestamptz NOT NULL
);
CREATE INDEX timers_by_time ON timers (due_at);

INSERT INTO timers (id, tenant, due_at)
SELECT run_id, tenant, due_at FROM alarms JOIN runs ON runs.id = run_id
UNION ALL SELECT id, tenant, due_at FROM open_gates WHERE due_at IS NOT NULL;

DROP TABLE alarms;
ALTER TABLE open_gates DROP COLUMN due_at;

-- Takes a cached batch's locks, and fails unless what the batch was made from is still so. Gives the time. It is a
-- function only so that its checks see what was committed while it waited for the halt lock. Ids and names come sorted.
DROP FUNCTION assume;
CREATE FUNCTION assume(
    now timestamptz, lock_wait text, run_ids text[], heads text[], names text[], revisions text[],
    flow_tenants text[], flow_names text[], flow_versions text[]
) RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext('foureyes halts'), 0);
    PERFORM set_config('lock_timeout', lock_wait, true);
    IF ARRAY(SELECT head FROM runs WHERE id = ANY(run_ids) ORDER BY id FOR UPDATE) <> heads THEN
        RAISE serialization_failure USING MESSAGE = 'a host had cached a run that has changed, and will read it',
            DETAIL = array_to_string(ARRAY(SELECT DISTINCT tenant FROM runs WHERE id = ANY(run_ids) AND head <> ALL(heads)), ' ');
    END IF;
    IF ARRAY(SELECT revision FROM tenants WHERE name = ANY(names) ORDER BY name) <> revisions
        OR clock_timestamp() NOT BETWEEN now AND now + interval '1 second'
        OR flow_versions <> ARRAY(
            SELECT (SELECT version FROM workflows WHERE tenant = flow.tenant AND name = flow.name)
            FROM unnest(flow_tenants, flow_names) AS flow (tenant, name)
        )
    THEN
        RAISE serialization_failure USING MESSAGE = 'a host had cached rules, a workflow or a time that has changed';
    END IF;
    RETURN clock_timestamp();
END
$$;
