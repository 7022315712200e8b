-- what: A type changes, a row is logged in that spelling, and the type changes back.
-- before
CREATE TYPE mood AS ENUM ('sad');
CREATE TYPE pair AS (a int);
CREATE TABLE shape (a int PRIMARY KEY);
CREATE TABLE labelled (id int PRIMARY KEY, m mood);
CREATE TABLE paired (id int PRIMARY KEY, p pair);
CREATE TABLE shaped (id int PRIMARY KEY, s shape);
-- during
BEGIN;
ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';
INSERT INTO labelled VALUES (1, 'blue');
ALTER TYPE mood RENAME VALUE 'blue' TO 'sad';
ALTER TYPE pair ADD ATTRIBUTE b int;
INSERT INTO paired VALUES (1, ROW(1, 2));
ALTER TYPE pair DROP ATTRIBUTE b;
ALTER TABLE shape ADD b int;
INSERT INTO shaped VALUES (1, ROW(1, 2));
ALTER TABLE shape DROP b;
COMMIT;
