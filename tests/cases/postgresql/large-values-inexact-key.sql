-- what: An update leaves out a large value of a row whose key has no exact decimal form.
-- before
CREATE TABLE t (id real PRIMARY KEY, n int, body text);
ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
INSERT INTO t SELECT id::real, 0, repeat(id, 9000) FROM unnest('{0.1,NaN,Infinity}'::text[]) id;
-- during
UPDATE t SET n = 1;
