-- A random number that changes with each write of things. It tells a node whether its cache is current.
ALTER TABLE installation ADD COLUMN things_version BIGINT NOT NULL DEFAULT 0;
-- The same for the cache of rules, and for that of incidents.
ALTER TABLE installation ADD COLUMN rules_version BIGINT NOT NULL DEFAULT 0;
ALTER TABLE installation ADD COLUMN incidents_version BIGINT NOT NULL DEFAULT 0;

-- The evaluator's steps for a subscription, a mute or a user's previews, in the hour from this time on.
CREATE TABLE processor_usage (
    spender BIGINT NOT NULL,
    hour BIGINT NOT NULL,
    steps BIGINT NOT NULL,
    PRIMARY KEY (hour, spender)
);
