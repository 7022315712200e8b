"""What `init` makes of a URL."""

import json

import pytest

from tailrace_control.drafting import Draft


@pytest.mark.parametrize(
    ("url", "written", "passwords"),
    [
        ("x://u:a%2Fb@h/d", "x://u:${P}@h/d", {"P": "a/b"}),
        ("x://h/d?password=a&b=c", "x://h/d?password=${P}&b=c", {"P": "a"}),
        ("x://u:a@h/d?sslpassword=b", "x://u:${P}@h/d?sslpassword=${P_}", {"P": "a", "P_": "b"}),
        ("x://u:${P}@h/d?sslpassword=b", "x://u:${P}@h/d?sslpassword=${P_}", {"P_": "b"}),
        ("x://h/d?password=${OWN}", "x://h/d?password=${OWN}", {}),
    ],
)
def test_every_password_becomes_a_variable(url, written, passwords):
    draft = Draft()
    assert (json.loads(draft.hide(url, "P")), draft.passwords) == (written, passwords)
