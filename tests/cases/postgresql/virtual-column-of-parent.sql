-- what: A parent's virtual column gets a new expression. This takes the event triggers. This takes PostgreSQL 18.
-- before
CREATE TABLE t (id int PRIMARY KEY, v int GENERATED ALWAYS AS (id * 2) VIRTUAL) PARTITION BY RANGE (id);
CREATE TABLE p0 PARTITION OF t DEFAULT;
CREATE TABLE parent (id int PRIMARY KEY, v int GENERATED ALWAYS AS (id * 2) VIRTUAL);
CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (parent);
INSERT INTO t VALUES (1); INSERT INTO heir VALUES (1);
-- during
ALTER TABLE t ALTER v SET EXPRESSION AS (id * 3);
ALTER TABLE parent ALTER v SET EXPRESSION AS (id * 3);
