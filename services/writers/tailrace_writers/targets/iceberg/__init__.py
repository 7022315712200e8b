"""The Apache Iceberg target: format version 2 with position deletes, written with pyiceberg and pyarrow."""
