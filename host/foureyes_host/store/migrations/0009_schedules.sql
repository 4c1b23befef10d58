-- A row changes only under its tenant's chain of controls. Its next time is the timer `schedule/TENANT/NAME`.
CREATE TABLE schedules (
    tenant text COLLATE "C",
    name text COLLATE "C",
    workflow text NOT NULL,
    cron text NOT NULL,
    zone text NOT NULL,
    owner text NOT NULL,
    input text NOT NULL,  -- a payload's digest, in the tenant's chain of controls
    set_by text NOT NULL,
    seconded_by text[] NOT NULL,
    set_at timestamptz NOT NULL,
    change text,                         -- the run in which it was agreed
    backfill_from timestamptz NOT NULL,
    last_run text COLLATE "C",           -- the last that its timer started
    pauses text NOT NULL,                -- JSON
    skipped text NOT NULL,               -- JSON: the latest few stretches of times that got no run
    PRIMARY KEY (tenant, name)
) WITH (fillfactor = 70);
