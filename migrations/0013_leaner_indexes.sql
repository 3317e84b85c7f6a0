-- Comparisons end sooner when the column that varies comes first.
DROP INDEX incidents_live;
CREATE INDEX incidents_live ON incidents (key, event_type) WHERE phase <> 'closed';

-- Only pruning looks for the rows that refer to an event's copy. A new incident, the copy and the notice
-- mostly have consecutive IDs. The primary keys find those rows, so these indexes leave them out.
DROP INDEX incidents_of_event;
CREATE INDEX incidents_of_event ON incidents (event) WHERE event <> id + 1;
DROP INDEX notices_of_event;
CREATE INDEX notices_of_event ON notices (event) WHERE event <> id - 1;
