-- what: Rows with large values move between partitions whose columns are in other orders, and one partition is truncated.
-- before
CREATE TABLE t (id int, part int, body text, PRIMARY KEY (id, part)) PARTITION BY LIST (part);
CREATE TABLE p1 PARTITION OF t FOR VALUES IN (1);
CREATE TABLE p2 (gone int, body text, part int NOT NULL, id int NOT NULL);
ALTER TABLE p2 DROP gone;
ALTER TABLE t ATTACH PARTITION p2 FOR VALUES IN (2);
CREATE TABLE deep PARTITION OF t FOR VALUES IN (3, 4) PARTITION BY HASH (id);
CREATE TABLE deep0 PARTITION OF deep FOR VALUES WITH (MODULUS 1, REMAINDER 0);
ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
INSERT INTO t SELECT g, 1 + g % 3, repeat(g::text, 9000) FROM generate_series(1, 9) g;
-- during
UPDATE t SET part = 2 WHERE part = 1;
UPDATE t SET part = 4 WHERE id = 2;
ALTER TABLE t ADD c int DEFAULT 7;
UPDATE t SET c = 8 WHERE part = 2;
TRUNCATE deep0;
INSERT INTO t VALUES (20, 3, 'after');
