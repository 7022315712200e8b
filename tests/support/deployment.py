"""A pipeline from the tests' source into their databases."""

from support.databases import differences
from tailrace_control.conformance.rig import PATIENCE, TAILRACE, Rig

__all__ = ["PATIENCE", "TAILRACE", "Deployment", "least_privileged"]


def least_privileged(source):
    """The URL of a user with no more than the documented grants."""
    source.run(
        "CREATE USER IF NOT EXISTS cdc@'127.0.0.1' IDENTIFIED BY 'pass word'",
        "GRANT SELECT, REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO cdc@'127.0.0.1'",
    )
    return f"mysql://cdc:pass%20word@127.0.0.1:{source.server.port}"


class Deployment(Rig):
    """`targets` maps names to databases, and `each` is laid over their settings. `others` are further sections."""

    def __init__(self, folder, source, tables, targets, each=None, others=None, **settings):
        self.source, self.targets = source, targets
        sections = {name: {"url": target.url, **(each or {})} for name, target in targets.items()} | (others or {})
        super().__init__(
            folder, source={"url": least_privileged(source), "tables": tables}, targets=sections, **settings
        )

    def assert_equal(self, *schemas, seconds=None):
        self.catch_up(seconds)
        for name, target in self.targets.items():
            assert [line for schema in schemas for line in differences(self.source, target, schema)] == [], name
