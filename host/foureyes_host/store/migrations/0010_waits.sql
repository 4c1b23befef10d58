-- Every event that has been sent, so that sending it again has no effect. Erasing its run deletes its row.
CREATE TABLE events (
    tenant text COLLATE "C",
    target text COLLATE "C",  -- a run's id, or the tag of a reference. Once a run has the event, each has a row
    name text COLLATE "C",
    key text COLLATE "C",
    run_id text COLLATE "C",
    outcome text NOT NULL CHECK (outcome IN ('delivered', 'late', 'kept')),
    authors text[] NOT NULL,  -- its sender, and whoever issued that key alone
    fingerprint bytea NOT NULL,
    PRIMARY KEY (tenant, target, name, key)
);
CREATE INDEX events_by_run ON events (run_id) WHERE run_id IS NOT NULL;

-- Those that were sent to a reference which no run has yet. Their bodies are business data.
CREATE TABLE kept_events (
    tenant text COLLATE "C",
    target text COLLATE "C",
    name text COLLATE "C",
    key text COLLATE "C",
    sent_at timestamptz NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (tenant, target, name, key)
);
CREATE INDEX kept_events_by_age ON kept_events (sent_at);

-- An index of the steps that wait for a form. Each has a row for whom it is for, and one for the tenant's whole list.
CREATE TABLE open_forms (
    tenant text COLLATE "C",
    assignee text COLLATE "C",  -- 'group NAME', 'person PRINCIPAL' or 'anyone'
    id text COLLATE "C",
    opened_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, assignee, id)
);
