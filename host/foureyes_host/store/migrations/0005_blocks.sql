-- Records, payloads and the log's segments take less room. No line, hash or position changes.
-- store/migrate.py has put the lines into `moved_records`, since SQL cannot compress them.
-- The tables are changed in place, so that they keep their grants.

-- A row is now a block: up to 64 lines that one commit added to one chain. `seq` is that of its last line.
TRUNCATE records;
ALTER TABLE records
    DROP line,
    DROP payload,
    ADD count integer NOT NULL CHECK (count BETWEEN 1 AND 64),
    ADD size integer NOT NULL,  -- of the lines, before they were compressed
    ADD lines bytea NOT NULL;   -- exactly the bytes that were hashed, joined by newlines, in a Zstandard frame
ALTER TABLE records ALTER lines SET STORAGE EXTERNAL;
INSERT INTO records (chain, seq, count, size, lines) SELECT * FROM moved_records;
DROP TABLE moved_records;

-- A payload is found by the first 80 bits of its digest, and every reader checks it against the whole.
-- Its body is either its own bytes or a Zstandard frame of them, whichever has that digest.
ALTER TABLE payloads RENAME digest TO prefix;
ALTER TABLE payloads ADD size integer, ALTER body SET STORAGE EXTERNAL;  -- `size` is of its own bytes
ALTER TABLE payloads
    ALTER prefix TYPE text COLLATE "C" USING left(prefix, 20),
    ALTER size TYPE integer USING octet_length(body),
    ALTER size SET NOT NULL;

-- `entries` names a segment's records, as store/segments.py describes, and `size` counts them.
CREATE FUNCTION as_entries(chains text[], seqs bigint[]) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(concat(translate(chain, ' ', '_'), ':', seq), ' ' ORDER BY place), '')
    FROM unnest(chains, seqs) WITH ORDINALITY AS entry (chain, seq, place)
$$;
ALTER TABLE unsequenced
    ALTER chains TYPE text USING as_entries(chains, seqs), ALTER seqs TYPE integer USING cardinality(seqs);
ALTER TABLE log_segments
    ALTER chains TYPE text USING as_entries(chains, seqs), ALTER seqs TYPE integer USING cardinality(seqs);
DROP FUNCTION as_entries;
ALTER TABLE unsequenced RENAME chains TO entries;
ALTER TABLE unsequenced RENAME seqs TO size;
ALTER TABLE log_segments RENAME chains TO entries;
ALTER TABLE log_segments RENAME seqs TO size;

-- A tag was on a segment, and is now on each tile of 256 positions that the segment touches.
CREATE UNLOGGED TABLE moved_tags AS
SELECT DISTINCT tenant, tag, 256 * generate_series(start / 256, (start + coalesce(size, 1) - 1) / 256)
FROM log_tags LEFT JOIN log_segments USING (tenant, start);
TRUNCATE log_tags;
INSERT INTO log_tags SELECT * FROM moved_tags;
DROP TABLE moved_tags;

-- Compressing these would take longer than writing them, and plans need only coarse statistics.
ALTER TABLE unsequenced ALTER entries SET STORAGE EXTERNAL;
ALTER TABLE log_segments ALTER entries SET STORAGE EXTERNAL;
ALTER TABLE records ALTER count SET STATISTICS 1, ALTER size SET STATISTICS 1, ALTER lines SET STATISTICS 1;
ALTER TABLE payloads ALTER size SET STATISTICS 1;
