-- what: The server prints XML without its declaration and one newline, which a target must not drop a second time.
-- before
CREATE TABLE t (id int PRIMARY KEY, x xml);
INSERT INTO t VALUES (1, E'<?xml version="1.0"?>\n\n<a/>'), (2, E'\n\n\n<b/>');
-- during
INSERT INTO t SELECT id + 10, x FROM t;
UPDATE t SET x = E'\n\n<c/>' WHERE id = 2;
