-- Pathbell's own mail, until it is sent or given up.
CREATE TABLE system_mail (
    id BIGINT PRIMARY KEY,
    address TEXT NOT NULL,
    content TEXT NOT NULL,
    retries BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    -- The node that is sending it, as in channels.
    sender BIGINT
);

INSERT INTO system_mail (id, address, content, retries, due_at)
SELECT id, address, content, retries, due_at FROM letters;

DROP TABLE letters;
