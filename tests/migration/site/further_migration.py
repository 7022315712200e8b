"""The migration that is run after the move. It finds its constraints and indexes by their names and columns."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("shop", "0001_initial"),)
    operations = (
        migrations.RemoveConstraint("order", "one_a_moment"),
        migrations.RenameIndex("order", old_name="by_placed", new_name="by_time"),
        migrations.AlterUniqueTogether("order", set()),
        migrations.AlterField("order", "number", models.CharField(max_length=80)),
        migrations.AddField("order", "is_gift", models.BooleanField(db_default=False)),
        migrations.CreateModel(
            "Coupon", [("id", models.BigAutoField(primary_key=True)), ("code", models.CharField(max_length=9))]
        ),
    )
