-- what: A session that reads backslashes as escapes makes a table unlogged. This takes the event triggers.
-- before
CREATE TABLE t (id int PRIMARY KEY);
-- during
SET standard_conforming_strings = off;
ALTER TABLE t SET UNLOGGED;
INSERT INTO t VALUES (1);
ALTER TABLE t SET LOGGED;
