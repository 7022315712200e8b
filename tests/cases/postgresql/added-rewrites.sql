-- what: New columns whose values no default explains: volatile, serial, generated and infinite.
-- before
CREATE TABLE volatile (id int PRIMARY KEY);
CREATE TABLE counted (id int PRIMARY KEY);
CREATE TABLE computed (id int PRIMARY KEY);
CREATE TABLE endless (id int PRIMARY KEY);
INSERT INTO volatile VALUES (1); INSERT INTO counted VALUES (1); INSERT INTO computed VALUES (1); INSERT INTO endless VALUES (1);
-- during
ALTER TABLE volatile ADD r float DEFAULT random();
ALTER TABLE counted ADD n serial;
ALTER TABLE computed ADD twice int GENERATED ALWAYS AS (id * 2) STORED;
ALTER TABLE endless ADD until date DEFAULT 'infinity';
INSERT INTO computed VALUES (2);
