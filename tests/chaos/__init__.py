"""The fault campaign. docs/chaos.md describes it."""
