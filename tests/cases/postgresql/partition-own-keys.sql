-- what: Only the partitions have keys, so the log names a deleted row by a key that the table lacks.
-- before
CREATE TABLE t (id int NOT NULL, part int, v text) PARTITION BY LIST (part);
CREATE TABLE p1 PARTITION OF t (PRIMARY KEY (id)) FOR VALUES IN (1);
CREATE TABLE p2 PARTITION OF t (PRIMARY KEY (id)) FOR VALUES IN (2);
INSERT INTO t VALUES (1, 1, 'a'), (1, 2, 'b'), (2, 2, 'c');
-- during
DELETE FROM p1;
UPDATE t SET v = 'd' WHERE id = 2;
