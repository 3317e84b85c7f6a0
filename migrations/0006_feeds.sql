-- The identity of feed entries, and how long a stream's events stay current.

-- The names of the sources that a subscription is limited to, as JSON. Empty for any.
ALTER TABLE subscriptions ADD COLUMN sources TEXT NOT NULL DEFAULT '[]';
