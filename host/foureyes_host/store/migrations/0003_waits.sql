-- How often it has waited for a model's rate limit, since it was made or redriven.
ALTER TABLE deliveries ADD COLUMN waits integer NOT NULL DEFAULT 0;
