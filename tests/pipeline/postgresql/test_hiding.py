"""Schema changes that put hidden values under a name that no rule covers, before a poll can see them."""

import pytest

from support.topics import read_topic

pytestmark = pytest.mark.slow

COLUMNS = "(id int PRIMARY KEY, note text, email text)"
MASK = {"mask": {"email": "redact"}}
