-- JSON: the people who sign, with their keys, and the definitions that were published under signatures. It is in
-- the tenant's row, so that a vote can be checked against a host's copy for as long as the revision is the same.
ALTER TABLE tenants ADD signing bytea;
