-- what: Tables with no usable identity take updates and deletes, which must neither fail nor be missed.
-- before
CREATE TABLE bare (a int, b text);
CREATE TABLE only_unique (a int NOT NULL UNIQUE, b text);
CREATE TABLE deferred (a int PRIMARY KEY DEFERRABLE, b text);
CREATE TABLE nothing (a int PRIMARY KEY, b text);
ALTER TABLE nothing REPLICA IDENTITY NOTHING;
INSERT INTO bare VALUES (1, 'a'), (2, 'b');
INSERT INTO only_unique TABLE bare; INSERT INTO deferred TABLE bare; INSERT INTO nothing TABLE bare;
-- during
UPDATE bare SET b = 'c' WHERE a = 1;
DELETE FROM only_unique WHERE a = 2;
UPDATE deferred SET a = a + 1;
DELETE FROM nothing WHERE a = 1;
