-- The SHA-256 of what all the issues of an archive have in common. A restored database knows a later one by it.
ALTER TABLE archives ADD fixed_digest text NOT NULL DEFAULT '';

-- A file is due once all its runs have left. Its parts then go to the place, under names that start with `archived_as`.
ALTER TABLE files ADD is_due boolean NOT NULL DEFAULT false, ADD archived_as text;
CREATE INDEX files_due ON files ((tenant || '')) WHERE is_due;
