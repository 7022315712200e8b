-- what: Types that the table model has no kind for, and extremes of those that it has, with a key and without.
-- before
CREATE TABLE t (id int PRIMARY KEY, span interval, part interval day to second(2), zoned timetz, clock time(1), r int4range, rs nummultirange,
    bits bit(3), c "char", n name, net cidr, q tsquery, path jsonpath, place point, boxes box[], names varchar(3)[], class regclass,
    f real, d numeric(65,30), o oid, cash money, stamp timestamp, x xid8, s text);
INSERT INTO t VALUES (1, '-1 year 2 days -00:00:00.000001', '1 02:03:04.56', '23:59:59.999999+15:59', '24:00', 'empty', '{[1.10,2),[3,)}',
    '010', 'x', 'a name', '10.0.0.0/8', 'a & !b', '$.a[*] ? (@ > 1)', '(0.1,-0)', '{(1,1),(0,0);(3,3),(2,2)}', '{abc,NULL}', 'pg_class',
    '1e-45', -99999999999999999999999999999999999.000000000000000000000000000001, 4294967295, -92233720368547758.08, '10000-01-01', '5', E'\\N\t\b\f\x0b');
INSERT INTO t (id) VALUES (2);
CREATE TABLE keyless AS TABLE t;
ALTER TABLE keyless REPLICA IDENTITY FULL;
-- during
INSERT INTO keyless TABLE t;
UPDATE t SET id = id + 10;
DELETE FROM keyless WHERE ctid = (SELECT min(ctid) FROM keyless WHERE id = 1);
UPDATE keyless SET id = 3 WHERE id = 2;
