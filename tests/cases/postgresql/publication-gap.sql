-- what: Somebody takes a table out of every publication and puts it back, with a change in between.
-- before
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a');
-- during
DO $$ DECLARE listed name[] := ARRAY(SELECT pubname FROM pg_publication); each name; BEGIN
    FOREACH each IN ARRAY listed LOOP EXECUTE format('ALTER PUBLICATION %I DROP TABLE t', each); END LOOP;
    UPDATE t SET v = 'unseen';
    FOREACH each IN ARRAY listed LOOP EXECUTE format('ALTER PUBLICATION %I ADD TABLE t', each); END LOOP;
END $$;
