-- Readers, single sign-on, encrypted secrets, managed rules and the audit record.

-- The groups that may read a type, as JSON. With a key, the row is about one aggregate. A type
-- without a row is for every user. A row outlasts its sources, as the history of their things does.
CREATE TABLE readers (
    event_type TEXT NOT NULL,
    key TEXT NOT NULL,
    group_names TEXT NOT NULL,
    PRIMARY KEY (event_type, key)
);

ALTER TABLE users ADD COLUMN group_names TEXT NOT NULL DEFAULT '[]';

-- The owner who has lost access to the row. Such an incident has the owner 0, so that no query by
-- owner finds it.
ALTER TABLE incidents ADD COLUMN hidden_from BIGINT;
CREATE INDEX incidents_hidden ON incidents (hidden_from) WHERE hidden_from IS NOT NULL;
ALTER TABLE notices ADD COLUMN hidden_from BIGINT;

-- A user's account at an OpenID Connect provider.
CREATE TABLE identities (
    issuer TEXT NOT NULL,
    subject TEXT NOT NULL,
    user_id BIGINT NOT NULL REFERENCES users ON DELETE CASCADE,
    PRIMARY KEY (issuer, subject),
    UNIQUE (user_id, issuer)
);

-- Secrets have been encrypted anew, and the database's files may still hold their old form.
ALTER TABLE installation ADD COLUMN needs_vacuum BIGINT NOT NULL DEFAULT 0;

-- The channels, subscriptions and mutes that a file manages.
CREATE TABLE managed (
    id BIGINT PRIMARY KEY,
    -- Its name in the file. A mute has no other.
    name TEXT NOT NULL,
    file TEXT NOT NULL,
    applied_by BIGINT NOT NULL REFERENCES users ON DELETE CASCADE,
    -- 0 if it was made by hand, before a file named it.
    is_created BIGINT NOT NULL
);
CREATE INDEX managed_by_user ON managed (applied_by);

CREATE TABLE audit (
    id BIGINT PRIMARY KEY,
    at BIGINT NOT NULL,
    -- NULL where no user made the change. Deleting the user erases the actor.
    actor_id BIGINT,
    actor TEXT NOT NULL,
    -- The user or team that it concerns, if any.
    owner BIGINT,
    -- Whether it concerns the service, so that admins see it.
    for_admins BIGINT NOT NULL,
    action TEXT NOT NULL,
    subject_kind TEXT NOT NULL,
    subject BIGINT,
    subject_name TEXT NOT NULL,
    -- JSON: {key: {from, to}}.
    changes TEXT NOT NULL
);
CREATE INDEX audit_of_owner ON audit (owner, id);
CREATE INDEX audit_for_admins ON audit (id) WHERE for_admins = 1;
CREATE INDEX audit_of_subject ON audit (subject, id);
CREATE INDEX audit_of_actor ON audit (actor_id);

-- A saved source's settings with random text for each secret. They are what is left if the secret
-- key is lost. Empty until the service has filled them in at its start.
ALTER TABLE saved_sources ADD COLUMN without_secrets TEXT NOT NULL DEFAULT '';
