-- One schema for SQLite and PostgreSQL. Times are milliseconds since the Unix epoch, durations
-- milliseconds, booleans 0 or 1, and lists of IDs decimal numbers joined by spaces.

-- One row. Every write transaction begins by locking it.
CREATE TABLE installation (
    id BIGINT PRIMARY KEY CHECK (id = 1),
    id_prefix TEXT NOT NULL,
    link_key TEXT NOT NULL,
    next_id BIGINT NOT NULL,
    is_backup BIGINT NOT NULL DEFAULT 0,
    -- The newest version of any subscription.
    subscriptions_version BIGINT NOT NULL DEFAULT 0,
    -- Subscriptions up to this version have seen every stored thing. Those up to the target have
    -- seen the things up to the cursor.
    caught_up_version BIGINT NOT NULL DEFAULT 0,
    catch_up_target BIGINT NOT NULL DEFAULT 0,
    catch_up_cursor BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE owners (
    id BIGINT PRIMARY KEY,
    gather BIGINT NOT NULL,
    frequency BIGINT NOT NULL,
    time_zone TEXT NOT NULL
);

CREATE TABLE users (
    id BIGINT PRIMARY KEY REFERENCES owners,
    email TEXT NOT NULL UNIQUE,
    password_hash TEXT,
    admin BIGINT NOT NULL,
    standing TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE tokens (
    id BIGINT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    purpose TEXT NOT NULL,
    user_id BIGINT REFERENCES users ON DELETE CASCADE,
    -- What it is for: the name that its owner gave it, a source's name, a channel's ID.
    subject TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT
);
CREATE INDEX tokens_of_user ON tokens (user_id);

-- How often something was tried in the window that ends at expires_at, for rate limits.
CREATE TABLE tallies (
    name TEXT PRIMARY KEY,
    count BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX tallies_expiring ON tallies (expires_at);

CREATE TABLE channels (
    id BIGINT PRIMARY KEY,
    owner BIGINT NOT NULL REFERENCES owners,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    address TEXT NOT NULL,
    secret TEXT,
    old_secret TEXT,
    old_secret_until BIGINT,
    state TEXT NOT NULL,
    -- Why it is disabled, or what its last attempt failed of.
    problem TEXT,
    failing_since BIGINT,
    failure_told BIGINT NOT NULL DEFAULT 0,
    -- When the outbox next has something to do for it.
    due_at BIGINT
);
CREATE INDEX channels_of_owner ON channels (owner, id);
CREATE INDEX channels_due ON channels (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE subscriptions (
    id BIGINT PRIMARY KEY,
    owner BIGINT NOT NULL REFERENCES owners,
    version BIGINT NOT NULL,
    name TEXT NOT NULL,
    xpath TEXT NOT NULL,
    event_type TEXT,
    namespaces TEXT NOT NULL,
    strict BIGINT NOT NULL,
    channels TEXT NOT NULL,
    hold BIGINT NOT NULL,
    -- 0 for never.
    repeat BIGINT NOT NULL,
    restored BIGINT NOT NULL,
    frequency BIGINT,
    paused BIGINT NOT NULL,
    -- Set where the service paused it.
    pause_reason TEXT,
    unindexed BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    -- A deleted subscription stays while history names it.
    deleted_at BIGINT
);
CREATE INDEX subscriptions_of_owner ON subscriptions (owner, id) WHERE deleted_at IS NULL;
CREATE INDEX subscriptions_by_version ON subscriptions (version, id);
CREATE INDEX subscriptions_deleted ON subscriptions (deleted_at) WHERE deleted_at IS NOT NULL;

-- Sources that admins added by GUI or API: each a [[source]] table, as JSON.
CREATE TABLE saved_sources (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    settings TEXT NOT NULL
);

CREATE TABLE sources (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL,
    event_type TEXT NOT NULL,
    mode TEXT NOT NULL,
    rank BIGINT NOT NULL,
    -- Set once it is no longer configured: its things go then.
    retire_at BIGINT,
    status TEXT NOT NULL,
    error TEXT NOT NULL,
    status_since BIGINT NOT NULL,
    last_view_at BIGINT,
    newest_time BIGINT,
    bookmark TEXT,
    -- Of the last view that was stored whole; NULL before the first.
    view_events BIGINT,
    view_refused BIGINT NOT NULL DEFAULT 0,
    view_remarks TEXT NOT NULL DEFAULT '',
    polled_at BIGINT,
    poll_took BIGINT,
    UNIQUE (name, event_type, mode)
);

-- What one source last said of one thing.
CREATE TABLE things (
    id BIGINT PRIMARY KEY,
    source BIGINT NOT NULL REFERENCES sources,
    key TEXT NOT NULL,
    leads BIGINT NOT NULL,
    digest BIGINT NOT NULL,
    time BIGINT,
    seen_at BIGINT NOT NULL,
    misses BIGINT NOT NULL,
    xml TEXT NOT NULL,
    UNIQUE (source, key)
);

-- Unchanging copies, for incidents and notices.
CREATE TABLE events (
    id BIGINT PRIMARY KEY,
    created_at BIGINT NOT NULL,
    event_type TEXT NOT NULL,
    key TEXT NOT NULL,
    xml TEXT NOT NULL
);

CREATE TABLE incidents (
    id BIGINT PRIMARY KEY,
    owner BIGINT NOT NULL,
    subscription BIGINT NOT NULL,
    version BIGINT NOT NULL,
    event_type TEXT NOT NULL,
    key TEXT NOT NULL,
    -- The event that opened it; NULL while it is held.
    event BIGINT,
    phase TEXT NOT NULL,
    channels TEXT NOT NULL,
    began_at BIGINT NOT NULL,
    told_at BIGINT,
    due_at BIGINT,
    acknowledged_by TEXT,
    acknowledged_at BIGINT,
    acknowledged_comment TEXT,
    acknowledged_until BIGINT,
    closed_at BIGINT,
    ending TEXT
);
CREATE INDEX incidents_live ON incidents (event_type, key) WHERE phase <> 'closed';
CREATE INDEX incidents_due ON incidents (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX incidents_open_of_owner ON incidents (owner, id) WHERE closed_at IS NULL;
CREATE INDEX incidents_closed_of_owner ON incidents (owner, id) WHERE closed_at IS NOT NULL;
CREATE INDEX incidents_of_subscription ON incidents (subscription, id);
CREATE INDEX incidents_of_event ON incidents (event);

-- One row for each channel that is told.
CREATE TABLE notices (
    id BIGINT PRIMARY KEY,
    channel BIGINT NOT NULL,
    subscription BIGINT NOT NULL,
    incident BIGINT NOT NULL,
    event BIGINT NOT NULL,
    event_size BIGINT NOT NULL,
    kind TEXT NOT NULL,
    at BIGINT NOT NULL,
    -- The gathering that it waits in, until it has a report.
    frequency BIGINT NOT NULL,
    report BIGINT
);
CREATE INDEX notices_waiting ON notices (channel, frequency, id) WHERE report IS NULL;
CREATE INDEX notices_of_report ON notices (report, id) WHERE report IS NOT NULL;
CREATE INDEX notices_of_incident ON notices (incident, id);
CREATE INDEX notices_of_event ON notices (event);

CREATE TABLE gatherings (
    channel BIGINT NOT NULL REFERENCES channels ON DELETE CASCADE,
    -- -1 follows the owner's profile.
    frequency BIGINT NOT NULL,
    waiting_since BIGINT,
    reported_at BIGINT,
    PRIMARY KEY (channel, frequency)
);

-- The pending ones are the outbox.
CREATE TABLE reports (
    id BIGINT PRIMARY KEY,
    owner BIGINT NOT NULL,
    channel BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    notices BIGINT NOT NULL,
    state TEXT NOT NULL,
    -- How many of the scheduled retries are used up, and when the next is.
    retries BIGINT NOT NULL,
    retry_at BIGINT NOT NULL,
    -- When it is next tried: at retry_at, or sooner if later news hastened it, though never
    -- before hasten_from.
    due_at BIGINT NOT NULL,
    hasten_from BIGINT NOT NULL,
    finished_at BIGINT
);
CREATE INDEX reports_pending ON reports (channel, id) WHERE state = 'pending';
CREATE INDEX reports_of_owner ON reports (owner, id);
CREATE INDEX reports_finished ON reports (finished_at) WHERE finished_at IS NOT NULL;

CREATE TABLE attempts (
    id BIGINT PRIMARY KEY,
    report BIGINT NOT NULL REFERENCES reports ON DELETE CASCADE,
    at BIGINT NOT NULL,
    delivered BIGINT NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX attempts_of_report ON attempts (report, id);

-- The service's own mails, until they are sent.
CREATE TABLE letters (
    id BIGINT PRIMARY KEY,
    address TEXT NOT NULL,
    content TEXT NOT NULL,
    retries BIGINT NOT NULL,
    due_at BIGINT NOT NULL
);
