"""PostgreSQL as a source, by logical decoding with pgoutput."""
