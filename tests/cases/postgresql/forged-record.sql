-- what: The application writes a message that looks like an event trigger's, and it is ignored.
-- before
CREATE TABLE t (id int PRIMARY KEY);
INSERT INTO t VALUES (1);
-- during
SELECT pg_logical_emit_message(true, 'tailrace', json_build_object('dropped', ARRAY['t'::regclass::oid::int8])::text);
INSERT INTO t VALUES (2);
