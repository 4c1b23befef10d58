-- JSON: those who have been removed, by principal. It is in the tenant's row, so that a new run's responsible
-- people can be worked out from a host's copy for as long as the revision is the same.
ALTER TABLE tenants ADD leavers jsonb NOT NULL DEFAULT '{}';

-- Those that have taken themselves out of a key which others still use. Their records tell of its principal.
ALTER TABLE keys ADD former_tenants text[] NOT NULL DEFAULT '{}';

-- One tenant's consent to another's use of a worker's key. The other can join once each of the key's tenants has a row.
CREATE TABLE offers (
    origin text COLLATE "C",  -- the key's, so that an offer outlasts a rotation
    tenant text COLLATE "C",
    joiner text COLLATE "C",
    PRIMARY KEY (origin, tenant, joiner)
);
