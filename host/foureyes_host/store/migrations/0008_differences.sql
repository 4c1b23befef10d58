-- A model call's payload repeats its conversation, so it is stored as a difference from an earlier one.
-- store/differences.py describes the `body` of such a row. Its `size` is still that of the whole payload.
ALTER TABLE payloads
    ADD base text COLLATE "C",  -- the `prefix` of that earlier payload, in the same chain
    ADD shared integer;         -- how many first bytes the two have in common
ALTER TABLE payloads ALTER base SET STATISTICS 1, ALTER shared SET STATISTICS 1;

-- The digests of the payloads that may be the base of the step's next one, the latest first.
ALTER TABLE deliveries ADD bases text;
