import os

import pytest

from support.certificates import Authority
from tailrace.net import aws_login


@pytest.fixture(autouse=True)
def made_up_aws_credentials(monkeypatch):
    """With these, AWS's libraries ask no host for anything. The services that a test starts inherit them."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_ACCESS_KEY_ID": "MADEUP",
        "AWS_SECRET_ACCESS_KEY": "made-up",
        "AWS_REGION": "eu-west-1",
        "AWS_DEFAULT_REGION": "eu-west-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    aws_login._session.cache_clear()
    aws_login._rds.cache_clear()


@pytest.fixture(scope="package")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="package")
def files(authority):
    return authority.issue("localhost")
