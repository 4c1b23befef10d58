-- Some of one run's records. They are picked by the bytes of their lines, which `records.encode` lays out, so
-- that commits have no further index to keep. No line is parsed, so one that has been altered fails no query.

-- name: run_to_read
SELECT workflow, version, seq FROM runs WHERE id = $2 AND tenant || '' = $1;

-- name: read_story
-- A line's event type comes after its ninth quote. Only a spawned step has a hyphen in its id.
SELECT seq, line, salt, body FROM (
    SELECT page.*, payloads.salt, payloads.body,
        sum(octet_length(line) + coalesce(octet_length(payloads.body), 0))
            OVER (ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
    FROM (
        SELECT * FROM records
        WHERE chain = $1 AND seq > $2 AND seq <= $3 AND CASE
            WHEN split_part(encode(substring(line FOR 90), 'escape'), '"', 10) <> ALL($4::text[]) THEN false
            WHEN $5 THEN split_part(split_part(encode(line, 'escape'), '"step":"', 2), '"', 1) NOT LIKE '%-%'
            ELSE true
        END
        ORDER BY seq LIMIT $6
    ) AS page
    LEFT JOIN payloads ON payloads.chain = ANY(ARRAY[page.chain]) AND payloads.digest = page.payload
) AS sized
WHERE coalesce(bytes_before, 0) < $7 ORDER BY seq;

-- name: read_step
-- The records that hold the bytes $3, without the payloads of the event types $4.
SELECT seq, line, salt, body FROM (
    SELECT page.*, payloads.salt, payloads.body,
        sum(octet_length(line) + coalesce(octet_length(payloads.body), 0))
            OVER (ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
    FROM (
        SELECT * FROM records WHERE chain = $1 AND seq > $2 AND position($3::bytea IN line) > 0 ORDER BY seq LIMIT $5
    ) AS page
    LEFT JOIN payloads ON payloads.chain = ANY(ARRAY[page.chain]) AND payloads.digest = page.payload
        AND split_part(encode(substring(line FOR 90), 'escape'), '"', 10) <> ALL($4::text[])
) AS sized
WHERE coalesce(bytes_before, 0) < $6 ORDER BY seq;

-- name: read_inputs
-- One that is erased has a null body. Those past the frame have no row.
SELECT digest, salt, body FROM (
    SELECT wanted.digest, salt, body,
        sum(octet_length(body)) OVER (ORDER BY place ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
    FROM unnest($2::text[]) WITH ORDINALITY AS wanted (digest, place)
    LEFT JOIN LATERAL (SELECT * FROM payloads WHERE chain = $1 AND digest = wanted.digest LIMIT 1) AS kept ON true
) AS sized
WHERE coalesce(bytes_before, 0) < $3;

-- name: read_pauses
SELECT event_type, line, payload FROM records
CROSS JOIN LATERAL split_part(encode(substring(line FOR 90), 'escape'), '"', 10) AS event_type
WHERE chain = $1 AND event_type = ANY($2::text[]) ORDER BY seq;
