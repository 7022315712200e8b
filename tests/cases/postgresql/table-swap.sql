-- what: Two tables trade names, a third leaves the schema and comes back, and a fourth is made anew under its name.
-- before
CREATE TABLE a (id int PRIMARY KEY, v text);
CREATE TABLE b (id int PRIMARY KEY, w int);
CREATE TABLE away (id int PRIMARY KEY);
CREATE TABLE reborn (id int PRIMARY KEY);
INSERT INTO a VALUES (1, 'a'); INSERT INTO b VALUES (1, 2); INSERT INTO away VALUES (1); INSERT INTO reborn VALUES (1);
-- during
BEGIN;
ALTER TABLE a RENAME TO spare;
ALTER TABLE b RENAME TO a;
ALTER TABLE spare RENAME TO b;
COMMIT;
INSERT INTO a VALUES (2, 3); INSERT INTO b VALUES (2, 'b');
ALTER TABLE away SET SCHEMA public;
INSERT INTO public.away VALUES (2);
ALTER TABLE public.away SET SCHEMA case_table_swap;
DROP TABLE reborn;
CREATE TABLE reborn (id text PRIMARY KEY);
INSERT INTO reborn VALUES ('new');
