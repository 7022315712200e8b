"""Accounts whose total never changes."""

from support.load import numbers


def open_accounts(source, count):
    source.run(
        "CREATE TABLE accounts (id INT PRIMARY KEY, balance BIGINT NOT NULL)",
        "CREATE TABLE journal (amount INT NOT NULL)",  # no key, so a row applied twice shows
        f"INSERT INTO accounts SELECT i, 100 FROM {numbers(count)}",
    )


def transfer(count):
    def act(cursor, chance):
        amount = chance.randint(1, 50)
        for change in (-amount, amount):
            cursor.execute(
                "UPDATE accounts SET balance = balance + %s WHERE id = %s", [change, chance.randint(1, count)]
            )
        cursor.execute("INSERT INTO journal VALUES (%s)", [amount])

    return act
