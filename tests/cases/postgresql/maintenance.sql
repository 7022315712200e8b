-- what: Rows move to new files, indexes are rebuilt, and a table is truncated, none of which needs a copy.
-- before
CREATE TABLE t (id int PRIMARY KEY, v text);
CREATE TABLE emptied (id int PRIMARY KEY);
INSERT INTO t VALUES (1, 'a'), (2, 'b'); INSERT INTO emptied VALUES (1);
-- during
VACUUM FULL t;
CLUSTER t USING t_pkey;
REINDEX TABLE CONCURRENTLY t;
CREATE INDEX CONCURRENTLY ON t (v);
UPDATE t SET v = 'c' WHERE id = 1;
TRUNCATE emptied;
INSERT INTO emptied VALUES (2);
