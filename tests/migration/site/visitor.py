"""Uses the site as its visitors and editors would, from the first line on standard input until the second.

It prints `ready` before that, and then the number of each order once the order and its page are committed.
"""

import select
import sys
import uuid
from datetime import time, timedelta
from decimal import Decimal

import django
from django.db import IntegrityError, OperationalError, transaction
from django.test import Client


def visit(client, round):
    from shop.models import Article, Customer, Order
    from wagtail.models import Site

    number = uuid.uuid4().hex
    with transaction.atomic():
        customer = Customer.objects.create(
            email=f"Ünï-{number}@example.com",
            address=f"2001:db8::{round + 1:x}",
            calls_at=time(9, 30, 1, round),
            patience=timedelta(days=round, microseconds=1),
            preferences={"round": round, "share": 0.1, "tags": ["😀", None]},
        )
        order = Order.objects.create(customer=customer, number=number, price=Decimal("2.50"))
        article = Site.objects.get().root_page.add_child(instance=Article(title=number, slug=number, live=False))
        article.body = f"Order {order.id}"
        article.save_revision(log_action=True).publish()
    print(number, flush=True)
    Order.objects.filter(id=order.id).update(quantity=3)
    assert Order.objects.get(customer__is_active=True, id=order.id).total == Decimal("7.50")
    assert Customer.objects.get(id=customer.id).patience == customer.patience
    assert number in client.get(f"/{number}/").content.decode()
    if round % 5 == 0:
        for path in ("/admin/", f"/admin/pages/{article.id}/edit/", f"/admin/pages/{article.id}/history/"):
            assert client.get(path).status_code == 200, path
        Customer.objects.create(email=f"{number}@example.com").delete()
        refuse(lambda: Customer.objects.create(email=customer.email.replace("example", "EXAMPLE")))
        refuse(lambda: Order.objects.create(customer=customer, number="", price=-1))
        refuse(lambda: Order.objects.create(customer_id=uuid.uuid4(), number="", price=1))


def refuse(write):
    try:
        with transaction.atomic():
            write()
    except (IntegrityError, OperationalError):
        return
    raise AssertionError("the database has accepted a row that breaks a constraint")


def main():
    django.setup()
    from django.contrib.auth.models import User
    from django.urls import reverse

    client, round = Client(), 0
    reverse("wagtailadmin_home")  # which imports the views
    print("ready", flush=True)
    sys.stdin.readline()
    client.force_login(User.objects.get_or_create(username="Admin", is_superuser=True, is_staff=True)[0])
    while not select.select([sys.stdin], [], [], 0)[0]:
        visit(client, round)
        round += 1


if __name__ == "__main__":
    main()
