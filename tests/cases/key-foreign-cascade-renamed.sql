-- what: A referenced column is renamed beside another change, after which InnoDB may no longer cascade.
-- before
CREATE TABLE parent (id INT PRIMARY KEY);
CREATE TABLE child (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES parent (id) ON DELETE CASCADE);
INSERT INTO parent VALUES (1), (2);
INSERT INTO child VALUES (1, 1), (2, 2);
-- during
ALTER TABLE parent ADD born YEAR NOT NULL, CHANGE id code INT NOT NULL, CHARACTER SET utf8mb4;
DELETE FROM parent WHERE code = 1;
