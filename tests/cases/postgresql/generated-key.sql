-- what: The key is generated, and an identity of FULL has a generated column, neither of which an older server logs.
-- before
CREATE TABLE t (a int, id int GENERATED ALWAYS AS (a + 1) STORED PRIMARY KEY);
CREATE TABLE whole (a int, twice int GENERATED ALWAYS AS (a * 2) STORED);
ALTER TABLE whole REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1), (2); INSERT INTO whole VALUES (1), (2);
-- during
DELETE FROM t WHERE a = 1;
UPDATE t SET a = 5;
UPDATE whole SET a = 7 WHERE a = 1;
