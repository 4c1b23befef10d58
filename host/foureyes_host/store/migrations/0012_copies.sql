-- What the audit agent last said of the copies and stamps of a tenant's checkpoints. It is for operators, and proves nothing.
ALTER TABLE seals
    ADD COLUMN copied bigint,   -- null while it makes no copies
    ADD COLUMN stamped bigint,  -- null while it asks for no stamps
    ADD COLUMN copy_fault text,
    ADD COLUMN stamp_fault text;
