-- Whether the database could take a write. They change nothing, and leave nothing behind.

-- name: probe_writable
DELETE FROM rosters WHERE false;

-- name: spill_early
-- For this transaction, anything over 64 KiB goes to a temporary file on the database's own disk.
SELECT set_config('work_mem', '64kB', true), set_config('temp_tablespaces', '', true);

-- name: probe_space
-- After `spill_early`, it writes a temporary file of $1 KiB. A row would not do: it may fit in a page that is there.
SELECT count(*) FROM unnest(array_fill(repeat('x', 1024), ARRAY[$1::integer]));
