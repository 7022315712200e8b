-- what: A column is renamed, widened and dropped, with rows after each step.
-- before
CREATE TABLE renamed (id int PRIMARY KEY, a text);
CREATE TABLE widened (id int PRIMARY KEY, s varchar(3), n numeric(4,1), t timestamp(0), c varchar(3));
CREATE TABLE dropped (id int PRIMARY KEY, a text, b text);
INSERT INTO renamed VALUES (1, 'a'); INSERT INTO widened VALUES (1, 'abc', 1.5, '2020-01-01', 'x'); INSERT INTO dropped VALUES (1, 'a', 'b');
-- during
ALTER TABLE renamed RENAME a TO "B";
INSERT INTO renamed VALUES (2, 'b');
ALTER TABLE widened ALTER s TYPE varchar(9), ALTER n TYPE numeric(9,1), ALTER t TYPE timestamp(3), ALTER c TYPE text;
INSERT INTO widened VALUES (2, 'abcdefghi', 12345678.5, '2020-01-01 00:00:00.123', 'much longer');
ALTER TABLE dropped DROP a;
UPDATE dropped SET b = 'c';
