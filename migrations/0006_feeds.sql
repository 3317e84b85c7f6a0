-- The identity of feed entries, and how long a stream's events stay current.

-- The names of the sources that a subscription is limited to, as JSON. Empty for any.
ALTER TABLE subscriptions ADD COLUMN sources TEXT NOT NULL DEFAULT '[]';

-- When a stream took its baseline. For the streams that have one, their oldest event is the best bound.
ALTER TABLE sources ADD COLUMN baseline_at BIGINT;
UPDATE sources SET baseline_at = (SELECT min(time) FROM things WHERE source = sources.id)
WHERE mode = 'stream' AND view_events IS NOT NULL;

-- For a thing of a stream: the name that other events call it by, and each name that it supersedes.
CREATE TABLE event_names (
    source BIGINT NOT NULL,
    key TEXT NOT NULL,
    name TEXT NOT NULL,
    supersedes BIGINT NOT NULL,
    event_type TEXT NOT NULL,
    own_name TEXT NOT NULL,
    sent BIGINT,
    until BIGINT,
    PRIMARY KEY (source, key, name, supersedes)
);
CREATE INDEX event_names_by_name ON event_names (event_type, name);
