-- what: Cascades on one key that do not commute, in one transaction.
-- before
CREATE TABLE parent (id INT PRIMARY KEY);
CREATE TABLE child (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE SET NULL);
INSERT INTO parent VALUES (1), (5);
INSERT INTO child VALUES (1, 1);
-- during
BEGIN;
DELETE FROM parent WHERE id = 5;
UPDATE parent SET id = 2 WHERE id = 1;
INSERT INTO parent VALUES (1);
DELETE FROM parent WHERE id = 1;
COMMIT;
