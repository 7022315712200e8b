"""Fuzzers for all that reads bytes or text from outside. `make fuzz` runs them."""
