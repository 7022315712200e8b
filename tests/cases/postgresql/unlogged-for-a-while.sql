-- what: A table is made unlogged for a load, which a published one cannot be. This takes the event triggers.
-- before
CREATE TABLE t (id int PRIMARY KEY);
CREATE TABLE other (id int PRIMARY KEY);
INSERT INTO t VALUES (1);
-- during
ALTER TABLE t SET UNLOGGED;
INSERT INTO t VALUES (2);
ALTER TABLE t SET LOGGED;
DELETE FROM t WHERE id = 1;
