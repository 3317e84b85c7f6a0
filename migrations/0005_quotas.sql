-- What quotas count, and what sharing delivery between owners needs.

-- The user whose quotas a team shares. NULL for an owner who has their own.
ALTER TABLE owners ADD COLUMN quota_owner BIGINT;
CREATE INDEX owners_sharing_quotas ON owners (quota_owner) WHERE quota_owner IS NOT NULL;
-- The shortest time between an incident's reminders that keeps the owner within their quota.
ALTER TABLE owners ADD COLUMN min_repeat BIGINT NOT NULL DEFAULT 0;
CREATE INDEX owners_slowed ON owners (id) WHERE min_repeat > 0;
-- Set while the incidents of the owner's inactive subscriptions are being withdrawn: those up to
-- this ID have been.
ALTER TABLE owners ADD COLUMN withdrawn_until BIGINT;
CREATE INDEX owners_withdrawing ON owners (id) WHERE withdrawn_until IS NOT NULL;

-- The number of terms in its expressions. Until it is next saved, an estimate.
ALTER TABLE subscriptions ADD COLUMN terms BIGINT NOT NULL DEFAULT 0;
UPDATE subscriptions SET terms = length(xpath) / 10;
-- An owner's usage is summed from this index alone.
DROP INDEX subscriptions_of_owner;
CREATE INDEX subscriptions_of_owner ON subscriptions (owner, id, unindexed, terms) WHERE deleted_at IS NULL;

-- A notice with recipients has not been copied to those channels yet. Its channel is the ID of
-- their owner, and its copies will have consecutive IDs from its own.
ALTER TABLE notices DROP COLUMN event_size;
ALTER TABLE notices ADD COLUMN recipients TEXT;
CREATE INDEX notices_to_fan_out ON notices (channel, id) WHERE recipients IS NOT NULL;
DROP INDEX notices_of_incident;
CREATE INDEX notices_of_incident ON notices (incident, channel, id);

CREATE INDEX channels_for_email ON channels (owner, id) WHERE kind = 'email';
-- The outbox skips busy owners without reading their channels' rows.
DROP INDEX channels_due;
CREATE INDEX channels_due ON channels (due_at, owner) WHERE due_at IS NOT NULL;

-- The bytes of its notices' events and details.
ALTER TABLE reports ADD COLUMN size BIGINT NOT NULL DEFAULT 0;

-- A thing is found by its key in one step, however many sources its type has. The first source of
-- a type is left out of that index, so that a type with only one pays nothing for it.
ALTER TABLE sources ADD COLUMN indexed_by_key BIGINT NOT NULL DEFAULT 0;
UPDATE sources SET indexed_by_key = 1 WHERE id NOT IN (SELECT min(id) FROM sources GROUP BY event_type);
CREATE INDEX sources_of_type ON sources (event_type, indexed_by_key, id);
ALTER TABLE things ADD COLUMN indexed_by_key BIGINT NOT NULL DEFAULT 0;
UPDATE things SET indexed_by_key = 1 WHERE source IN (SELECT id FROM sources WHERE indexed_by_key = 1);
CREATE INDEX things_by_key ON things (key) WHERE indexed_by_key = 1;
