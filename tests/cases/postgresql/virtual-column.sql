-- what: A virtual column makes an identity of FULL unusable, and changes when its expression does. This takes PostgreSQL 18. This takes the event triggers.
-- before
CREATE TABLE whole (id int PRIMARY KEY, a int, thrice int GENERATED ALWAYS AS (a * 3) VIRTUAL);
ALTER TABLE whole REPLICA IDENTITY FULL;
CREATE TABLE changed (id int PRIMARY KEY, a int, thrice int GENERATED ALWAYS AS (a * 3) VIRTUAL);
CREATE TABLE gained (id int PRIMARY KEY);
INSERT INTO whole VALUES (1, 1); INSERT INTO changed VALUES (1, 1); INSERT INTO gained VALUES (1);
-- during
UPDATE whole SET a = 2;
ALTER TABLE changed ALTER thrice SET EXPRESSION AS (a * 4);
ALTER TABLE gained ADD twice int GENERATED ALWAYS AS (id * 2) VIRTUAL;
