"""Does to every model what later migrations do. `strict` makes Django insist on finding just one constraint."""

import django
from django.apps import apps
from django.db import connection, models

django.setup()


def changed(field, **settings):
    name, _, arguments, old = field.deconstruct()
    new = type(field)(*arguments, **old | settings)
    new.set_attributes_from_name(name)
    new.model = field.model
    return new


for model in apps.get_models():
    meta = model._meta
    if meta.proxy or meta.app_label == "wagtailsearch":  # each database has a search index of its own kind
        continue
    with connection.schema_editor() as editor:
        with connection.cursor() as cursor:
            present = connection.introspection.get_constraints(cursor, meta.db_table)
            sequences = connection.introspection.get_sequences(cursor, meta.db_table)
        assert len(sequences) == isinstance(meta.pk, models.AutoField), meta.db_table
        editor.alter_unique_together(model, meta.unique_together, [])
        for constraint in meta.constraints:
            if isinstance(constraint, models.CheckConstraint) or not constraint.condition:  # MySQL has no others
                assert constraint.name[:63] in present, constraint.name  # the server cuts it in a statement too
                editor.remove_constraint(model, constraint)
        for index in meta.indexes:
            renamed = index.clone()
            renamed.name = f"{index.name}_2"
            editor.rename_index(model, index, renamed)
            editor.remove_index(model, renamed)
        for field in meta.local_concrete_fields:
            if isinstance(field, models.CharField) and field.max_length and not field.primary_key:
                editor.alter_field(model, field, changed(field, max_length=field.max_length + 1, unique=False), True)
            elif type(field) is models.AutoField and not meta.related_objects:
                wider = models.BigAutoField(primary_key=True)
                wider.set_attributes_from_name(field.name)
                wider.model = model
                editor.alter_field(model, field, wider, strict=True)
            elif isinstance(field, models.ForeignKey | models.PositiveIntegerField) and not field.primary_key:
                editor.remove_field(model, field)
