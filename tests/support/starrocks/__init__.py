"""A strict stand-in for StarRocks, written from its docs and source. It refuses whatever it does not know."""

from support.starrocks.servers import StandIn

__all__ = ["StandIn"]
