-- what: Keys of types that the server alone can compare, over more than one chunk.
-- before
CREATE EXTENSION IF NOT EXISTS citext SCHEMA public;
CREATE TYPE pair AS (a int, b text);
CREATE TABLE blind (n int, name public.citext, v int, PRIMARY KEY (n, name));
CREATE TABLE composite (p pair PRIMARY KEY, v int);
CREATE TABLE mixed (a int NOT NULL, b uuid NOT NULL, v int);
CREATE UNIQUE INDEX up_and_down ON mixed (a, b DESC);
ALTER TABLE mixed REPLICA IDENTITY USING INDEX up_and_down;
CREATE TABLE several (n numeric, at timestamptz, raw bytea, cash money, yes boolean, f float, clock time, v int, PRIMARY KEY (n, at, raw, cash, yes, f, clock));
INSERT INTO blind SELECT g % 2, (ARRAY['a', 'B', '_', 'Z'])[g % 4 + 1] || g, g FROM generate_series(1, 1500) g;
INSERT INTO composite SELECT ROW(g % 7, g::text)::pair, g FROM generate_series(1, 600) g;
INSERT INTO mixed SELECT g % 3, md5(g::text)::uuid, g FROM generate_series(1, 600) g;
INSERT INTO several SELECT CASE WHEN g > 500 THEN 'NaN' ELSE 1.50 END, '-infinity', '\x00', 1234, true, 0.1, '00:00'::time + g * '1 s'::interval, g FROM generate_series(1, 1500) g;
-- during
UPDATE blind SET name = upper(name) WHERE v < 9;
UPDATE composite SET p.a = 100 WHERE v = 1;
DELETE FROM mixed WHERE v < 9;
UPDATE several SET n = 1.5 WHERE v = 1;
