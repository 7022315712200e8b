"""The demo's sample MySQL database, and the application that keeps it busy."""

import random
import threading
from contextlib import closing
from typing import Any

from tailrace_control.local.mysql import MySQLServer

TABLES = ("shop.customers", "shop.orders", "shop.visits")
CUSTOMERS = 20_000
ORDERS = 200_000

_DEFINITIONS = (
    """customers (
        id INT PRIMARY KEY, email VARCHAR(80) NOT NULL UNIQUE, name VARCHAR(80) NOT NULL,
        balance DECIMAL(12, 2) NOT NULL DEFAULT 100
    )""",
    """orders (
        id BIGINT AUTO_INCREMENT PRIMARY KEY, customer INT NOT NULL, total DECIMAL(10, 2) NOT NULL,
        state ENUM('new', 'paid', 'sent') NOT NULL DEFAULT 'new', placed DATETIME(3) NOT NULL DEFAULT NOW(3),
        KEY (customer)
    )""",
    "visits (page VARCHAR(40) NOT NULL, seen DATETIME NOT NULL DEFAULT NOW())",
)
_NUMBERS = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %s)"


def create(server: MySQLServer) -> None:
    """Create and fill the database. The user `cdc` gets the server's own random password."""
    with closing(server.connect()) as connection, connection.cursor() as cursor:
        cursor.execute("CREATE USER cdc IDENTIFIED BY %s", [server.password])
        cursor.execute("GRANT SELECT, REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO cdc")
        cursor.execute("CREATE DATABASE shop")
        for table in _DEFINITIONS:
            cursor.execute(f"CREATE TABLE shop.{table}")
        cursor.execute("SET cte_max_recursion_depth = %s", [ORDERS])
        people = "SELECT i, CONCAT('c', i, '@example.com'), CONCAT('Zoë 李 ', i) FROM n"
        cursor.execute(f"INSERT INTO shop.customers (id, email, name) {_NUMBERS} {people}", [CUSTOMERS])
        orders = f"SELECT 1 + i MOD {CUSTOMERS}, (i MOD 9973) / 100 FROM n"
        cursor.execute(f"INSERT INTO shop.orders (customer, total) {_NUMBERS} {orders}", [ORDERS])


def add_column(server: MySQLServer) -> str:
    statement = "ALTER TABLE shop.orders ADD COLUMN currency CHAR(3) NOT NULL DEFAULT 'EUR'"
    with closing(server.connect()) as connection, connection.cursor() as cursor:
        cursor.execute(statement)
    return statement


def trade(server: MySQLServer, stop: threading.Event) -> int:
    """Commit transactions until `stop` is set, and return their number."""
    chance, count = random.Random(1), 0
    with closing(server.connect(autocommit=False, database="shop")) as connection, connection.cursor() as cursor:
        while not stop.wait(0.002):
            _sell(cursor, chance)
            connection.commit()
            count += 1
    return count


def _sell(cursor: Any, chance: random.Random) -> None:
    customer, cents = chance.randint(1, CUSTOMERS), chance.randint(100, 9999)
    cursor.execute("INSERT INTO orders (customer, total) VALUES (%s, %s / 100)", [customer, cents])
    cursor.execute("UPDATE customers SET balance = balance - %s / 100 WHERE id = %s", [cents, customer])
    cursor.execute("UPDATE orders SET state = 'sent' WHERE id = %s", [chance.randint(1, ORDERS)])
    if chance.random() < 0.1:
        cursor.execute("DELETE FROM orders WHERE id = %s", [chance.randint(1, ORDERS)])
        cursor.execute("INSERT INTO visits (page) VALUES (%s)", [chance.choice(["/", "/cart", "/help"])])
