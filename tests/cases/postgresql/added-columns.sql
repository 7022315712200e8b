-- what: Columns come with constant defaults of many types, and old rows get them without a copy.
-- before
CREATE TABLE t (id int PRIMARY KEY);
INSERT INTO t VALUES (1), (2);
-- during
ALTER TABLE t ADD yes boolean NOT NULL DEFAULT true, ADD raw bytea DEFAULT '\x00ff', ADD cash money DEFAULT -1234.5,
    ADD at timestamptz(3) DEFAULT '2020-01-02 03:04:05.5+02', ADD n numeric DEFAULT 1.50, ADD f real DEFAULT 0.1,
    ADD clock time DEFAULT '24:00', ADD doc json DEFAULT '{"a": "\u0000"}', ADD padded char(4) DEFAULT 'a', ADD day date DEFAULT '2020-02-29';
INSERT INTO t (id) VALUES (3);
