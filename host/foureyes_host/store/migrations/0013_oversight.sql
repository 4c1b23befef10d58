-- What each quarter of an hour's records add up to, for each workflow. Every time zone's days start on a quarter.
-- Each UTC day has its sums too, so that a long period reads few rows.
-- As with `activity`, only the sequencer writes it, and it outlives the runs that it counts.
-- store/migrate.py then adds the records that are there already.
CREATE TABLE oversight (
    tenant text COLLATE "C",
    is_day boolean,
    start timestamptz,
    workflow text COLLATE "C",
    person text COLLATE "C",   -- empty, unless it counts one person's votes
    measure text COLLATE "C",  -- store/oversight.py names them
    amount numeric NOT NULL,
    PRIMARY KEY (tenant, is_day, start, workflow, person, measure)
) WITH (fillfactor = 90);

-- What a commit adds to that table: an array of [workflow, person, measure, amount].
ALTER TABLE unsequenced ADD figures jsonb NOT NULL DEFAULT '[]';
