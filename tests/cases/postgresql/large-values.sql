-- what: Large values stay out of the log while keys swap, and one key is itself stored out of line.
-- before
CREATE TABLE t (id int PRIMARY KEY, n numeric(6,2), body text, list int[], doc json, raw bytea, day date, cash money, padded char(3), host inet);
ALTER TABLE t ALTER body SET STORAGE EXTERNAL, ALTER list SET STORAGE EXTERNAL, ALTER doc SET STORAGE EXTERNAL, ALTER raw SET STORAGE EXTERNAL;
INSERT INTO t SELECT g, 'NaN', repeat(g::text, 9000), ARRAY(SELECT generate_series(g, 3000)), to_json(repeat('d' || g, 5000)),
    convert_to(repeat('r' || g, 5000), 'UTF8'), '0044-03-15 BC', 1234.5, 'a', '192.0.2.1' FROM generate_series(1, 3) g;
CREATE TABLE long_key (id text PRIMARY KEY, n int);
ALTER TABLE long_key ALTER id SET STORAGE EXTERNAL;
INSERT INTO long_key VALUES (repeat('k', 2300), 0), (repeat('l', 2300), 0);
-- during
UPDATE t SET n = 1 WHERE id = 1;
BEGIN;
UPDATE t SET id = -id;
UPDATE t SET id = 4 + id;
COMMIT;
UPDATE long_key SET n = 1;
DELETE FROM long_key WHERE id LIKE 'l%';
