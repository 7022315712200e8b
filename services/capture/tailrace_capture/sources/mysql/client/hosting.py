"""Recognises a rented MySQL, whose binlog is not governed by the usual variables."""

from enum import Enum

from tailrace_capture.sources.mysql.client.connection import Connection


class Hosting(Enum):
    OWN = "MySQL"
    RDS = "RDS"
    AURORA = "Aurora"
    AZURE = "Azure"
    ALIBABA = "Alibaba RDS"


def hosting_of(connection: Connection) -> Hosting:
    found = connection.variables("aurora_version", "basedir", "aad_auth_only", "version", "rds_release_date")
    if "aurora_version" in found:
        return Hosting.AURORA
    if found.get("basedir", "").startswith("/rdsdbbin/"):
        return Hosting.RDS
    if "aad_auth_only" in found or "-azure" in found.get("version", ""):
        return Hosting.AZURE
    return Hosting.ALIBABA if "rds_release_date" in found else Hosting.OWN
