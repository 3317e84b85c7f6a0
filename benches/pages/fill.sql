-- 100,000 hosts, and 29 days of history for the one user: 250,000 incidents, of which 10,000 are open, a million
-- notices, and 100,000 reports with an attempt each. IDs start far above those that the service has allocated.
BEGIN;
CREATE TEMP TABLE numbers (n INTEGER PRIMARY KEY);
WITH RECURSIVE counting (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM counting WHERE n < 999999)
INSERT INTO numbers SELECT n FROM counting;

CREATE TEMP TABLE setting AS
SELECT users.id AS owner, min(channels.id) AS channel, (unixepoch() - 29 * 86400) * 1000 AS start
FROM users JOIN channels ON channels.owner = users.id;

INSERT INTO things (id, source, key, leads, digest, seen_at, misses, xml)
SELECT 1000000 + n, sources.id, 'host' || n, 1, n, unixepoch() * 1000, 0,
    '<Event Type="Host" Key="host' || n || '"><Host name="host' || n || '" rack="' || (n % 1000)
        || '" load="' || iif(n < 10000, 9, 1) || '"/></Event>'
FROM sources CROSS JOIN numbers WHERE name = 'hosts' AND n < 100000;
UPDATE sources SET view_events = 100000, last_view_at = unixepoch() * 1000 WHERE name = 'hosts';

-- Each incident is of one host, and of the subscription for its rack. The last are of the 10,000 busy hosts.
CREATE TEMP TABLE episodes AS
SELECT n, 99999 - (n + 50000) % 100000 AS host, start + n * 10000 AS began_at FROM numbers, setting WHERE n < 250000;
CREATE UNIQUE INDEX temp.episodes_by_number ON episodes (n);

INSERT INTO subscriptions (id, owner, version, name, xpath, event_type, namespaces, strict, channels, hold, repeat, restored,
    paused, unindexed, created_at)
SELECT 10000000 + n, owner, 1, 'Busy hosts in rack ' || n, '//Host[@rack = ' || n || ' and @load > 5]', 'Host', '{}', 0,
    channel, 0, 0, 1, 0, 0, start
FROM numbers, setting WHERE n < 1000;

INSERT INTO events (id, created_at, event_type, key, xml)
SELECT 20000000 + n, began_at, 'Host', 'host' || host,
    '<Event Type="Host" Key="host' || host || '"><Host name="host' || host || '" rack="' || (host % 1000) || '" load="9"/></Event>'
FROM episodes;

INSERT INTO incidents (id, owner, subscription, version, event_type, key, event, phase, channels, began_at, notified_at, closed_at, ending)
SELECT 30000000 + n, owner, 10000000 + host % 1000, 1, 'Host', 'host' || host, 20000000 + n,
    iif(n < 240000, 'closed', 'open'), channel, began_at, began_at,
    iif(n < 240000, began_at + 600000, NULL), iif(n < 240000, 'restored', NULL)
FROM episodes, setting;

-- The first report has the max number of notices. The remaining notices are spread over the other reports.
INSERT INTO notices (id, channel, subscription, incident, event, kind, at, pace, report)
SELECT 40000000 + numbers.n, channel, 10000000 + host % 1000, 30000000 + episodes.n, 20000000 + episodes.n,
    CASE WHEN numbers.n % 4 = 0 THEN 'matched' WHEN numbers.n % 4 = 3 AND episodes.n < 240000 THEN 'restored' ELSE 'reminder' END,
    began_at + numbers.n % 4 * 200000, '/', 50000000 + iif(numbers.n < 50000, 0, 1 + (numbers.n - 50000) * 99999 / 950000)
FROM numbers CROSS JOIN episodes CROSS JOIN setting WHERE episodes.n = numbers.n / 4;

INSERT INTO reports (id, owner, channel, created_at, notices, state, retries, retry_at, due_at, expedite_from, finished_at)
SELECT report, owner, setting.channel, max(at), count(*), iif(report % 5000 = 1, 'failed', 'delivered'), 0, 0, 0, 0, max(at)
FROM notices, setting WHERE report IS NOT NULL GROUP BY report;

INSERT INTO attempts (id, report, at, delivered, detail)
SELECT 10000000 + id, id, created_at, state = 'delivered', iif(state = 'delivered', '250 Queued', '550 Mailbox full') FROM reports;

UPDATE installation SET next_id = 70000000,
    subscriptions_version = max(subscriptions_version, 1), caught_up_version = max(subscriptions_version, 1),
    catch_up_target = max(subscriptions_version, 1);
COMMIT;
