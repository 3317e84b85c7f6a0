-- Tables, columns and values get the names that the code and docs/glossary.md use.

ALTER TABLE users RENAME COLUMN standing TO status;
ALTER TABLE tallies RENAME TO rate_counters;

ALTER TABLE subscriptions RENAME COLUMN meaning TO expression_version;
ALTER TABLE subscriptions RENAME COLUMN clocked TO time_dependent;
ALTER TABLE standings RENAME TO expectation_states;
ALTER TABLE expectation_states RENAME COLUMN standing TO state;
ALTER TABLE expectation_states RENAME COLUMN hastened_gather TO expedited_gather;
ALTER TABLE expectation_states RENAME COLUMN hastened_frequency TO expedited_frequency;

ALTER TABLE sources RENAME COLUMN bookmark TO checkpoint;
ALTER TABLE subjects RENAME COLUMN set_aside TO dead_letters;
ALTER TABLE set_aside_messages RENAME TO dead_letters;

ALTER TABLE incidents RENAME COLUMN told_at TO notified_at;
ALTER TABLE incidents RENAME COLUMN unheeded_since TO unacknowledged_since;
UPDATE incidents SET phase = 'notified' WHERE phase = 'told';
ALTER TABLE recents RENAME TO flap_states;
ALTER TABLE flap_states RENAME COLUMN told_at TO notified_at;

ALTER TABLE notices RENAME COLUMN lane TO pace;
ALTER TABLE gatherings RENAME TO notice_queues;
ALTER TABLE notice_queues RENAME COLUMN lane TO pace;
ALTER TABLE channels RENAME COLUMN failure_told TO failure_notified;
ALTER TABLE reports RENAME COLUMN hasten_from TO expedite_from;
