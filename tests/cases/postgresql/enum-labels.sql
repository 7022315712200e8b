-- what: A label is added and used, then renamed, and a composite gains a field. No row event says so.
-- before
CREATE TYPE mood AS ENUM ('sad', 'ok');
CREATE TYPE pair AS (a int);
CREATE TABLE renamed (id int PRIMARY KEY, m mood, ms mood[]);
CREATE TABLE widened (id int PRIMARY KEY, p pair);
INSERT INTO renamed VALUES (1, 'sad', '{sad,ok}');
INSERT INTO widened VALUES (1, ROW(1));
-- during
ALTER TYPE mood ADD VALUE 'glad';
INSERT INTO renamed VALUES (2, 'glad', '{glad}');
ALTER TYPE mood RENAME VALUE 'glad' TO 'happy';
ALTER TYPE pair ADD ATTRIBUTE b text;
