"""Private servers on loopback, run from programs that are fetched once into the user's cache."""
