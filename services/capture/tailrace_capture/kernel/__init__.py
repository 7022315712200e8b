"""The compiled path from the source's bytes to Avro.

`binlog` and `results` decode into `events`, through a table's `codec`. An object here belongs to one thread at
a time: the long loops run without the GIL.
"""
