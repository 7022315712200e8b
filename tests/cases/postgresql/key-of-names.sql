-- what: A key prints as a name, but compares as a number.
-- before
CREATE TABLE t (id regclass PRIMARY KEY, n int);
INSERT INTO t VALUES ('t', 0), ('pg_class', 0);
-- during
UPDATE t SET n = 1;
