-- For a step, the stretches of its run's chain that hold its calls, as in '12-15 240-244'. A step that waits for its
-- actions keeps its delivery, in the state 'held'.
ALTER TABLE deliveries ADD COLUMN history text;
