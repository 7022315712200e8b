-- what: One transaction changes rows, the table, and rows again, and another such is rolled back.
-- before
CREATE TABLE t (id int PRIMARY KEY, n int);
INSERT INTO t VALUES (1, 1);
-- during
BEGIN;
INSERT INTO t VALUES (2, 2);
ALTER TABLE t ADD c text DEFAULT 'x';
UPDATE t SET c = 'y' WHERE id = 1;
ALTER TABLE t DROP n;
INSERT INTO t VALUES (3, 'z');
COMMIT;
BEGIN;
ALTER TABLE t ADD never int;
INSERT INTO t VALUES (4, 'w', 1);
ROLLBACK;
