-- what: A key goes, by three ways, and the application's updates still work. This takes the event triggers.
-- before
CREATE TABLE constrained (id int PRIMARY KEY, v text);
CREATE TABLE indexed (id int NOT NULL, v text);
CREATE UNIQUE INDEX by_id ON indexed (id);
ALTER TABLE indexed REPLICA IDENTITY USING INDEX by_id;
CREATE TABLE shortened (id int PRIMARY KEY, v text);
INSERT INTO constrained VALUES (1, 'a'), (2, 'b'); INSERT INTO indexed TABLE constrained; INSERT INTO shortened TABLE constrained;
-- during
ALTER TABLE constrained DROP CONSTRAINT constrained_pkey;
UPDATE constrained SET id = 1;
DROP INDEX by_id;
DELETE FROM indexed WHERE id = 1;
ALTER TABLE shortened DROP id;
UPDATE shortened SET v = 'c';
