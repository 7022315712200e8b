-- what: DDL in a replica-role session, and in a repeatable-read transaction, which the triggers do not record.
-- before
CREATE TABLE t (id int PRIMARY KEY, n int);
CREATE TABLE u (id int PRIMARY KEY, n int);
INSERT INTO t VALUES (1, 1); INSERT INTO u VALUES (1, 1);
-- during
BEGIN ISOLATION LEVEL REPEATABLE READ;
ALTER TABLE t ALTER n TYPE int USING n + 1;
COMMIT;
SET session_replication_role = replica;
ALTER TABLE u ALTER n TYPE int USING n + 1;
RESET session_replication_role;
