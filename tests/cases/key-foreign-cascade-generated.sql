-- what: A generated column that reads a column which a cascade sets.
-- before
CREATE TABLE parent (id INT PRIMARY KEY);
CREATE TABLE child (id INT PRIMARY KEY, up INT, orphan INT AS (up IS NULL) VIRTUAL, FOREIGN KEY (up) REFERENCES parent (id) ON DELETE SET NULL);
INSERT INTO parent VALUES (1);
INSERT INTO child (id, up) VALUES (1, 1);
-- during
DELETE FROM parent;
