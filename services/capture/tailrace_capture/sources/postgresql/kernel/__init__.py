"""Turns pgoutput's messages and the lines of COPY into events. Both have each value as the server prints it."""
