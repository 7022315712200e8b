-- what: Two statements of one transaction change a column, so its catalog row has the same xmin before and after the rewrite.
-- before
CREATE TABLE t (id int PRIMARY KEY, n int);
INSERT INTO t VALUES (1, 1);
-- during
BEGIN;
ALTER TABLE t ALTER n SET NOT NULL;
ALTER TABLE t ALTER n TYPE int USING n * 100;
COMMIT;
