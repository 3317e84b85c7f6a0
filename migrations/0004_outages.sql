-- What subscribers have been sent `blind` for: a source, or with a field one of its columns.
-- The subscriptions up to the version have been checked.
CREATE TABLE outages (
    event_type TEXT NOT NULL,
    source TEXT NOT NULL,
    field TEXT NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (event_type, source, field)
);

CREATE TABLE outage_channels (
    event_type TEXT NOT NULL,
    source TEXT NOT NULL,
    field TEXT NOT NULL,
    channel BIGINT NOT NULL REFERENCES channels ON DELETE CASCADE,
    subscription BIGINT NOT NULL,
    PRIMARY KEY (event_type, source, field, channel),
    FOREIGN KEY (event_type, source, field) REFERENCES outages ON DELETE CASCADE
);

-- A type was blind only while all its sources were out, so its subscribers know of each of them.
INSERT INTO outages (event_type, source, field, version)
SELECT DISTINCT b.event_type, s.name, '', b.version
FROM blind_types b JOIN sources s ON s.event_type = b.event_type AND s.rank >= 0;

INSERT INTO outage_channels (event_type, source, field, channel, subscription)
SELECT o.event_type, o.source, o.field, c.channel, c.subscription
FROM outages o JOIN blind_channels c ON c.event_type = o.event_type;

DROP TABLE blind_channels;
DROP TABLE blind_types;

-- The columns that a SQL source has had, as JSON: null for each that it has, or when it was lost.
ALTER TABLE sources ADD COLUMN result_columns TEXT NOT NULL DEFAULT '{}';
ALTER TABLE sources ADD COLUMN mass_loss_since BIGINT;
ALTER TABLE sources ADD COLUMN outdated_events BIGINT NOT NULL DEFAULT 0;
ALTER TABLE things ADD COLUMN outdated_polls BIGINT NOT NULL DEFAULT 0;

-- Whether the mute has been applied to the notices that were waiting when it began.
ALTER TABLE mutes ADD COLUMN applied BIGINT NOT NULL DEFAULT 0;
CREATE INDEX mutes_unapplied ON mutes (ends_at) WHERE applied = 0;

-- Each version that the subscriptions have had. A node whose filter has another one knows that the
-- database was restored.
CREATE TABLE subscription_versions (
    id BIGINT PRIMARY KEY,
    at BIGINT NOT NULL
);
INSERT INTO subscription_versions (id, at) SELECT subscriptions_version, 0 FROM installation;

-- Every acknowledgement of an incident. The one in force is also in the incident's row.
CREATE TABLE acknowledgements (
    incident BIGINT NOT NULL REFERENCES incidents ON DELETE CASCADE,
    -- Counts the incident's acknowledgements, from 0.
    number BIGINT NOT NULL,
    -- The user whose address is the author, if any. Deleting them erases the author and the comment.
    user_id BIGINT,
    author TEXT NOT NULL,
    at BIGINT NOT NULL,
    comment TEXT NOT NULL,
    expires_at BIGINT,
    PRIMARY KEY (incident, number)
);
CREATE INDEX acknowledgements_of_user ON acknowledgements (user_id, incident) WHERE user_id IS NOT NULL;

INSERT INTO acknowledgements (incident, number, user_id, author, at, comment, expires_at)
SELECT i.id, 0, u.id, i.acknowledged_by, i.acknowledged_at, i.acknowledged_comment, i.acknowledged_until
FROM incidents i LEFT JOIN users u ON u.email = lower(i.acknowledged_by)
WHERE i.acknowledged_at IS NOT NULL;

-- The subscriptions whose restore_when the builder of 0.1 may have generated. SQL can't recognize
-- those expressions, so the service converts them when it starts, and empties this table.
CREATE TABLE recovery_upgrades (
    subscription BIGINT PRIMARY KEY REFERENCES subscriptions ON DELETE CASCADE
);
INSERT INTO recovery_upgrades (subscription)
SELECT id FROM subscriptions WHERE restore_when IS NOT NULL AND deleted_at IS NULL;
