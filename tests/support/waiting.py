"""Waiting for a condition."""

from tailrace_control.conformance.rig import eventually

__all__ = ["eventually"]
