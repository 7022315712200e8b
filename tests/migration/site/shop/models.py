"""Models with the fields and constraints that MySQL and PostgreSQL store differently."""

import uuid

from django.db import models
from django.db.models.functions import Lower, Now
from wagtail.models import Page


class Article(Page):
    body = models.TextField(blank=True)


class Customer(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    email = models.EmailField()
    is_active = models.BooleanField(db_default=True)
    address = models.GenericIPAddressField(null=True)
    calls_at = models.TimeField(null=True)
    patience = models.DurationField(null=True)
    preferences = models.JSONField(default=dict)

    class Meta:
        constraints = (models.UniqueConstraint(Lower("email"), name="one_email"),)


class Order(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE)
    number = models.CharField(max_length=40)
    price = models.DecimalField(max_digits=8, decimal_places=2)
    quantity = models.PositiveIntegerField(db_default=1)
    total = models.GeneratedField(
        expression=models.F("price") * models.F("quantity"),
        output_field=models.DecimalField(max_digits=12, decimal_places=2),
        db_persist=True,
    )
    placed = models.DateTimeField(db_default=Now())

    class Meta:
        unique_together = (("customer", "number"),)
        indexes = (models.Index(fields=["placed"], name="by_placed"),)
        constraints = (
            models.CheckConstraint(condition=models.Q(price__gte=0), name="not_negative"),
            models.UniqueConstraint(fields=["number", "placed"], name="one_a_moment"),
        )
