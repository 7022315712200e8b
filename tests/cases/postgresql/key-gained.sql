-- what: A keyless table gets a key, and a unique index goes so that its values can repeat.
-- before
CREATE TABLE gained (id int, v text);
CREATE TABLE loosened (id int PRIMARY KEY, v text UNIQUE);
INSERT INTO gained VALUES (1, 'a'), (2, 'b'); INSERT INTO loosened TABLE gained;
-- during
ALTER TABLE gained ADD PRIMARY KEY (id);
UPDATE gained SET v = 'c' WHERE id = 1;
ALTER TABLE loosened DROP CONSTRAINT loosened_v_key;
UPDATE loosened SET v = 'same';
