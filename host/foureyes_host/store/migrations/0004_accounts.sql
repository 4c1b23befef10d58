-- The principal of each account at an identity provider, with a row for each name that the account has had.
-- Rows are only added, by a batch that runs alone, and all the rows of an account have one principal.
CREATE TABLE accounts (
    issuer text COLLATE "C",
    subject text COLLATE "C",  -- the provider's own id for the person
    name text COLLATE "C",
    principal text COLLATE "C" NOT NULL,
    position bigint GENERATED ALWAYS AS IDENTITY,
    PRIMARY KEY (issuer, subject, name)
);
CREATE INDEX accounts_by_name ON accounts (name);
CREATE INDEX accounts_by_principal ON accounts (principal);
