-- The forms that browsers have sent in the last day, so that one that is sent again runs only once.
CREATE TABLE sent_forms (
    -- A hash of the form's random key, its values and the session.
    id TEXT PRIMARY KEY,
    sent_at BIGINT NOT NULL,
    -- The response, encrypted with a key that only the browser's request gives. NULL while the form
    -- is being handled, and empty once the response is no longer kept.
    response TEXT
);
CREATE INDEX sent_forms_by_time ON sent_forms (sent_at);
CREATE INDEX sent_forms_with_response ON sent_forms (sent_at) WHERE response <> '';
