-- The simulated grid. Values that drift start spread out, by arithmetic on row numbers.

CREATE TABLE site (
    name TEXT PRIMARY KEY,
    city TEXT NOT NULL,
    storage_tb INTEGER NOT NULL DEFAULT 0,
    storage_load REAL NOT NULL DEFAULT 0
);
INSERT INTO site (name, city) VALUES
    ('ba.infn.it', 'Bari'), ('na.infn.it', 'Napoli'), ('bo.infn.it', 'Bologna'), ('bo.ingv.it', 'Bologna'),
    ('cnaf.infn.it', 'Bologna'), ('ca.infn.it', 'Cagliari'), ('cs.infn.it', 'Cosenza'), ('ct.infn.it', 'Catania'),
    ('fe.infn.it', 'Ferrara'), ('fi.infn.it', 'Firenze'), ('ge.infn.it', 'Genova'), ('le.infn.it', 'Lecce'),
    ('lnf.infn.it', 'Frascati'), ('lngs.infn.it', 'Assergi'), ('lnl.infn.it', 'Legnaro'), ('lns.infn.it', 'Catania'),
    ('mi.infn.it', 'Milano'), ('mib.infn.it', 'Milano'), ('pd.infn.it', 'Padova'), ('pg.infn.it', 'Perugia'),
    ('pi.infn.it', 'Pisa'), ('pr.infn.it', 'Parma'), ('pv.infn.it', 'Pavia'), ('roma1.infn.it', 'Roma'),
    ('roma2.infn.it', 'Roma'), ('roma3.infn.it', 'Roma'), ('sa.infn.it', 'Salerno'), ('tn.infn.it', 'Trento'),
    ('to.infn.it', 'Torino'), ('ts.infn.it', 'Trieste');
UPDATE site SET storage_tb = 40 * (1 + rowid * 7 % 12), storage_load = (35 + rowid * 17 % 36) / 100.0;

CREATE TABLE machine (
    hostname TEXT PRIMARY KEY,
    site TEXT NOT NULL REFERENCES site,
    role TEXT NOT NULL,
    cpus INTEGER NOT NULL,
    load REAL NOT NULL DEFAULT 0
);
CREATE INDEX machine_by_site ON machine (site);
INSERT INTO machine (hostname, site, role, cpus)
SELECT column1 || '.' || name, name, column2, 8
FROM site, (VALUES ('ce01', 'ce-access-node'), ('se01', 'se-access-node'), ('bdii', 'information-node'));
WITH RECURSIVE worker (number) AS (SELECT 1 UNION ALL SELECT number + 1 FROM worker WHERE number < 25)
INSERT INTO machine (hostname, site, role, cpus)
SELECT printf('wn%02d.%s', number, name), name, 'worker-node', 16 << (site.rowid % 3)
FROM site JOIN worker ON number <= 7 + site.rowid * 11 % 15
ORDER BY number, name LIMIT 410;
UPDATE machine SET load = round(cpus * (10 + rowid * 37 % 80) / 100.0, 2);

CREATE TABLE process (
    hostname TEXT NOT NULL REFERENCES machine,
    name TEXT NOT NULL,
    status INTEGER NOT NULL DEFAULT 1, -- 1 running, 0 stopped
    PRIMARY KEY (hostname, name)
);
INSERT INTO process (hostname, name)
SELECT hostname, column2
FROM machine JOIN (VALUES
    ('%', 'sshd'), ('%', 'ntpd'), ('ce-%', 'gatekeeper'), ('ce-%', 'pbs_server'), ('se-%', 'gridftp'),
    ('se-%', 'srm'), ('information-%', 'slapd'), ('worker-%', 'pbs_mom')
) ON role LIKE column1;

CREATE TABLE disk (
    hostname TEXT NOT NULL REFERENCES machine,
    mount TEXT NOT NULL,
    size_gb INTEGER NOT NULL,
    used_percent INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (hostname, mount)
);
INSERT INTO disk (hostname, mount, size_gb)
SELECT hostname, column2, column3
FROM machine JOIN (VALUES
    ('%', '/', 100), ('ce-%', '/var/spool', 500), ('se-%', '/storage', 40000), ('worker-%', '/scratch', 2000)
) ON role LIKE column1;
UPDATE disk SET used_percent = 20 + rowid * 29 % 60;

CREATE TABLE queue (
    hostname TEXT NOT NULL REFERENCES machine,
    vo TEXT NOT NULL,
    running INTEGER NOT NULL DEFAULT 0,
    waiting INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (hostname, vo)
);
INSERT INTO queue (hostname, vo)
SELECT hostname, column1
FROM machine, (VALUES ('alice'), ('atlas'), ('cms'), ('lhcb'), ('virgo'))
WHERE role = 'ce-access-node';
UPDATE queue SET running = 10 + rowid * 31 % 90, waiting = rowid * 53 % 120;
