-- How many attempts in a row have ended with no word from their worker.
ALTER TABLE deliveries ADD COLUMN losses integer NOT NULL DEFAULT 0;
