"""The faults that people cause in a target: restores and stray writes."""

from contextlib import closing

from chaos.workload import SCHEMA
from support.dumps import dump, restore


def restore_target(name, rig, _):
    """From a dump with its `_tailrace` schema, under the running writer."""
    server = rig.targets[name]
    with rig.load.paused():  # a dump fails if a table is dropped under it
        rig.deployment.catch_up()
        backup = dump(server, SCHEMA, "_tailrace")
    with rig.much_ddl():
        rig.await_load(10)
    rig.deployment.catch_up()
    restore(server, backup, strict=False)  # PostgreSQL cannot drop a schema that has gained a table


def stray_write(name, rig, chance):
    with closing(rig.targets[name].connect()) as connection:
        connection.cursor().execute(stray_statement(chance))
    return rig.await_mending()


def stray_statement(chance):
    """Return a write that is sure to change a row."""
    notes, new = f"{SCHEMA}.notes", chance.randrange(1000, 2**31)
    return chance.choice(
        [
            f"UPDATE {notes} SET note = '{new}' WHERE id < 4",
            f"INSERT INTO {notes} VALUES ({new}, 'stray')",
            f"UPDATE {notes} SET id = {new} WHERE id = (SELECT * FROM (SELECT MAX(id) FROM {notes}) last)",
        ]
    )
