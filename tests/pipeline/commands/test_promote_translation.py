"""Each translated expression and query gives in PostgreSQL what it gives in the source, as that server prints it."""

from decimal import Decimal

import pytest

from support.deployment import least_privileged

TABLE = (
    "CREATE TABLE t (id INT PRIMARY KEY, n INT, price DECIMAL(8, 2), ratio DOUBLE, flag TINYINT(1), at DATETIME,"
    " day DATE, doc JSON, name VARCHAR(20) COLLATE utf8mb4_unicode_ci, old VARCHAR(20) COLLATE utf8mb4_general_ci,"
    " code VARCHAR(20) COLLATE utf8mb4_bin, role ENUM('b', 'a'))",
    """INSERT INTO t VALUES
    (1, 7, 1.25, 0.5, 1, '2020-01-31 23:59:58', '2020-01-31', '{"a": {"b c": ["x", null]}}', 'Émile', 'Ab ', 'Ab', 'a'),
    (2, -2000000000, -2.5, -1.5, 0, '2021-06-01', '2021-06-02', '{"a": 1}', 'emile ', 'ab', 'ab ', 'b'),
    (3, 0, 0, 0, 0, '2020-01-01', '2020-01-01', '[]', 'a@b', '', 'a1\\n', 'a'),
    (4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)""",
)
EXPRESSIONS = """
n / 2; 5 / n; n DIV 2; n % 3; n * n; -n + price; price * price; price / 3; ratio * 2; ABS(price); ROUND(price, 1)
TRUNCATE(price, 1); FLOOR(price); CEIL(ratio); GREATEST(n, 1); LEAST(n, price); flag + 1; NOT flag; flag XOR n
flag IS TRUE; n <=> NULL; n NOT IN (0, 7); n NOT BETWEEN 1 AND 9; IF(flag, 'y', 'n'); IFNULL(n, price); NULLIF(n, 7)
CASE role WHEN 'A' THEN 1 ELSE 2 END; CASE WHEN n > 0 THEN name END; name = 'EMILE'; old = 'AB'; code = 'ab'
name < 'F'; code < 'a'; old <> ''; name IN ('emile', 'x'); name LIKE 'em%'; old LIKE 'A_'; code NOT LIKE 'A%'
name LIKE '%@%'; code REGEXP '^[a-z][0-9]$'; old REGEXP '^a.'; CONCAT(name, n, price); CONCAT_WS('-', old, n)
UPPER(name); LOWER(name); CHAR_LENGTH(name); LENGTH(name); LEFT(name, 2); RIGHT(name, 2); SUBSTRING(name, 2, 2)
TRIM(old); LTRIM(old); RTRIM(old); REPLACE(old, 'A', 'x'); REVERSE(old); MD5(name); YEAR(at); MONTH(day); HOUR(at)
DAYOFMONTH(at); SECOND(at); DATE(at); at > day; at >= '2020-02-01'; day + INTERVAL 1 MONTH; DATEDIFF(day, at)
HOUR(at - INTERVAL n % 5 HOUR); CAST(price AS SIGNED); CAST(n AS DECIMAL(12, 1)); CAST(n AS CHAR)
JSON_UNQUOTE(JSON_EXTRACT(doc, '$.a."b c"[0]')); JSON_UNQUOTE(JSON_EXTRACT(doc, '$.a."b c"[1]'))
"""
QUERIES = (
    "SELECT COUNT(*) AS n, SUM(flag) AS flags, AVG(price) AS mean, MAX(day) AS last FROM t GROUP BY name",
    "SELECT COUNT(DISTINCT old) AS n, MIN(flag) AS least FROM t HAVING n > 0",
    "SELECT COUNT(*) AS n FROM (SELECT DISTINCT name FROM t) d",
    "SELECT a.id, b.id AS other FROM t a LEFT JOIN t b ON a.name = b.name AND a.id < b.id JOIN t c ON c.id = a.id",
    "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM t u WHERE u.n > t.n) AND old IN (SELECT old FROM t WHERE id = 1)",
    "SELECT id, (SELECT MAX(u.n) FROM t u WHERE u.id > t.id) + 1 AS later FROM t",
    "SELECT id FROM t ORDER BY n, name DESC LIMIT 1, 2",
    "SELECT n FROM t UNION SELECT price FROM t UNION ALL SELECT 1",
)


def comparable(rows):
    return sorted(
        [[Decimal(v).normalize() + 0 if isinstance(v, int | float | Decimal) else v for v in r] for r in rows], key=repr
    )


@pytest.mark.slow
def test_views_give_the_same_rows(source, postgres, schema, deploy):
    if source.value("SELECT VERSION()").startswith("5."):
        pytest.skip("MySQL 5.7 prints some of these in ways that are not translated")
    expressions = [each for line in EXPRESSIONS.strip().splitlines() for each in line.split("; ")]
    queries = [*(f"SELECT id, {each} AS v FROM t" for each in expressions), *QUERIES]
    least_privileged(source)
    source.run(*TABLE, f"GRANT SHOW VIEW ON {schema}.* TO cdc@'127.0.0.1'")
    source.run(*(f"CREATE VIEW v{number} AS {query}" for number, query in enumerate(queries)))
    rules = {f"{schema}.t": {"types": {"flag": "boolean", "at": "timestamptz"}}}
    deployment = deploy(f"{schema}.*", targets=["postgres"], each={"rules": rules}).start().catch_up()
    done = deployment.command("promote", "postgres", "--yes")
    assert done.returncode == 0, done.stdout + done.stderr
    postgres.run("SET TIME ZONE 'Asia/Tokyo'")
    differing = []
    for number, query in enumerate(queries):
        if listed := [line for line in done.stdout.splitlines() if f"view {schema}.v{number}:" in line]:
            differing.append((query, listed))
        elif (rows := [comparable(each.run(f"SELECT * FROM {schema}.v{number}")) for each in (source, postgres)])[
            0
        ] != rows[1]:
            differing.append((query, rows))
    assert not differing, "\n".join(map(str, differing))
