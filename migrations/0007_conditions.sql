-- History, groups, inhibition, severity and levels.

ALTER TABLE subscriptions ADD COLUMN severity TEXT NOT NULL DEFAULT 'warning';
-- These three are JSON, or NULL for none.
ALTER TABLE subscriptions ADD COLUMN levels TEXT;
ALTER TABLE subscriptions ADD COLUMN group_rule TEXT;
ALTER TABLE subscriptions ADD COLUMN inhibited_by TEXT;
-- The earlier events that its expressions read: a list of durations, with 0 for previous().
ALTER TABLE subscriptions ADD COLUMN moments TEXT NOT NULL DEFAULT '';
CREATE INDEX subscriptions_inhibited ON subscriptions (owner) WHERE inhibited_by IS NOT NULL AND deleted_at IS NULL;

ALTER TABLE incidents ADD COLUMN severity TEXT NOT NULL DEFAULT 'warning';
ALTER TABLE incidents ADD COLUMN notified_severity TEXT DEFAULT 'warning';
-- Its key is the name of a group of things.
ALTER TABLE incidents ADD COLUMN is_group BIGINT NOT NULL DEFAULT 0;
-- The incident that holds it back and, once that has closed, until when.
ALTER TABLE incidents ADD COLUMN inhibitor BIGINT;
ALTER TABLE incidents ADD COLUMN inhibited_until BIGINT;
CREATE INDEX incidents_inhibited ON incidents (inhibitor, inhibited_until, owner)
    WHERE inhibitor IS NOT NULL AND closed_at IS NULL;

-- An incident whose notices of this time wait in case the subscription `cause` opens an incident
-- with this key. The cause is 0 where none can hold them back any more.
CREATE TABLE inhibition_waits (
    incident BIGINT NOT NULL,
    owner BIGINT NOT NULL,
    since BIGINT NOT NULL,
    cause BIGINT NOT NULL,
    key TEXT NOT NULL
);
CREATE INDEX inhibition_waits_by_time ON inhibition_waits (owner, since);
CREATE INDEX inhibition_waits_by_cause ON inhibition_waits (owner, cause, key);
CREATE INDEX inhibition_waits_of_incident ON inhibition_waits (incident);

-- The thing's event before, for a notice about a change.
ALTER TABLE events ADD COLUMN previous_xml TEXT;

-- How long its things' earlier events are kept; NULL if they are not.
ALTER TABLE sources ADD COLUMN history BIGINT;

-- Each event of a thing, from the time at which it became current. Empty XML says that it had none.
CREATE TABLE thing_history (
    id BIGINT NOT NULL,
    chunk BIGINT NOT NULL,
    source BIGINT NOT NULL,
    at BIGINT NOT NULL,
    event_type TEXT NOT NULL,
    key TEXT NOT NULL,
    xml TEXT NOT NULL
);
CREATE INDEX thing_history_of_chunk ON thing_history (chunk, at, id);
CREATE INDEX thing_history_of_source ON thing_history (source, at, id);

-- A run of one thing's consecutive entries, from the time of the first.
CREATE TABLE thing_history_chunks (
    id BIGINT PRIMARY KEY,
    event_type TEXT NOT NULL,
    key TEXT NOT NULL,
    since BIGINT NOT NULL
);
CREATE INDEX thing_history_chunks_of_thing ON thing_history_chunks (event_type, key, since, id);

-- The number of a group's members in each state. `total` leaves out those that are gone.
CREATE TABLE thing_groups (
    event_type TEXT NOT NULL,
    name TEXT NOT NULL,
    subscription BIGINT NOT NULL,
    total BIGINT NOT NULL,
    matching BIGINT NOT NULL,
    lost BIGINT NOT NULL,
    gone BIGINT NOT NULL,
    -- The things that have lost the value that names the group, and since when they outnumber the rest.
    ungrouped BIGINT NOT NULL,
    blind_since BIGINT,
    -- When its incident must be brought in line with these numbers.
    due_at BIGINT,
    PRIMARY KEY (event_type, name, subscription)
);
CREATE INDEX thing_groups_of_subscription ON thing_groups (subscription);
CREATE INDEX thing_groups_blind ON thing_groups (blind_since) WHERE blind_since IS NOT NULL;
CREATE INDEX thing_groups_due ON thing_groups (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE thing_group_members (
    event_type TEXT NOT NULL,
    key TEXT NOT NULL,
    subscription BIGINT NOT NULL,
    group_name TEXT NOT NULL,
    state TEXT NOT NULL,
    -- For a member whose value is lost: the last event that had it.
    last_match TEXT,
    PRIMARY KEY (event_type, key, subscription)
);
CREATE INDEX thing_group_members_of_group ON thing_group_members (subscription, event_type, group_name, state, key);

-- When an incident was muted, held back or withdrawn, as JSON. NULL if it never was.
ALTER TABLE incidents ADD COLUMN log TEXT;
CREATE INDEX incidents_suppressed ON incidents (owner, subscription)
    WHERE closed_at IS NULL AND (muted_until IS NOT NULL OR inhibitor IS NOT NULL);
