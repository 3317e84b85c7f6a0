-- Templates, hours of delivery, and the settings of pagers and HTTP channels.

ALTER TABLE subscriptions ADD COLUMN subject_template TEXT;
ALTER TABLE subscriptions ADD COLUMN text_template TEXT;
ALTER TABLE subscriptions ADD COLUMN link_template TEXT;
-- How a template has failed on an event since the subscription was last saved.
ALTER TABLE subscriptions ADD COLUMN template_problem TEXT;
-- Weekly windows joined by semicolons, here and in mutes.every.
ALTER TABLE subscriptions ADD COLUMN deliver TEXT;

-- JSON, or empty.
ALTER TABLE channels ADD COLUMN settings TEXT NOT NULL DEFAULT '';
ALTER TABLE channels ADD COLUMN address_version BIGINT NOT NULL DEFAULT 0;
ALTER TABLE channels ADD COLUMN template_problem TEXT;

-- Empty for all of the owner's.
ALTER TABLE mutes ADD COLUMN subscriptions TEXT NOT NULL DEFAULT '';
ALTER TABLE mutes ADD COLUMN every TEXT;
-- When a weekly mute is next applied to the waiting notices.
ALTER TABLE mutes ADD COLUMN apply_at BIGINT NOT NULL DEFAULT 0;
