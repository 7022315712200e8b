-- what: A partition is made and filled in one transaction, and an enum gains a label.
-- before
CREATE TYPE mood AS ENUM ('sad');
CREATE TABLE t (id int PRIMARY KEY, m mood) PARTITION BY RANGE (id);
CREATE TABLE p0 PARTITION OF t FOR VALUES FROM (0) TO (10);
INSERT INTO t VALUES (1, 'sad');
-- during
ALTER TYPE mood ADD VALUE 'glad';
BEGIN;
CREATE TABLE p1 PARTITION OF t FOR VALUES FROM (10) TO (20);
INSERT INTO t VALUES (11, 'glad'), (12, 'sad');
UPDATE t SET id = 13 WHERE id = 1;
DELETE FROM t WHERE id = 12;
COMMIT;
