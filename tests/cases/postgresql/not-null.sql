-- what: NOT NULL is dropped, NULL comes and goes, and NOT NULL is back before a poll can look. A new column is filled first.
-- before
CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL);
INSERT INTO t VALUES (1, 1);
-- during
ALTER TABLE t ALTER n DROP NOT NULL;
INSERT INTO t VALUES (2, NULL);
ALTER TABLE t ADD c int;
UPDATE t SET n = 2, c = 2;
ALTER TABLE t ALTER n SET NOT NULL, ALTER c SET NOT NULL;
