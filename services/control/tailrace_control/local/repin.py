"""Regenerates the lists in `pins/`: `python -m tailrace_control.local.repin [NAME...]`. Java's need Maven."""

import subprocess
import sys
import tempfile
from pathlib import Path

from rattler import BuildString, GenericVirtualPackage, PackageName, Version
from rattler.exceptions import SolverError

from tailrace.fetching.download import MAVEN_CENTRAL, Pin, sha256_of
from tailrace.fetching.programs import PLATFORMS
from tailrace.fetching.solve import solved
from tailrace_control.local.programs import PINS
from tailrace_writers.targets import hudi

CONDA = {
    "helm": ["kubernetes-helm=3"],
    "java": ["openjdk=25"],
    "java-17": ["openjdk=17"],
    "kubernetes": ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"],
    "minio": ["minio-server"],
    "mysql-5.7": ["mysql=5.7"],
    "mysql-8.0": ["mysql-server=8.0", "mysql-client=8.0"],
    "mysql-8.4": ["mysql-server=8.4", "mysql-client=8.4"],
    "mysql-9": ["mysql-server=9", "mysql-client=9"],
    "opensearch": ["opensearch=3"],
    "postgresql": ["postgresql=18"],
    "postgresql-14": ["postgresql=14"],
    "prometheus": ["prometheus"],
    "redis": ["redis-server=8"],
}
MAVEN = {
    "kafka": ["org.apache.kafka:kafka_2.13:4.4.0", "org.slf4j:slf4j-simple:1.7.36"],
    "connect": ["org.apache.kafka:connect-runtime:4.4.0", "org.slf4j:slf4j-simple:1.7.36"],
    "iceberg-rest": [
        "org.apache.iceberg:iceberg-core:1.10.1",
        "org.apache.iceberg:iceberg-core:1.10.1:tests",
        "org.apache.hadoop:hadoop-client-api:3.4.1",
        "org.apache.hadoop:hadoop-client-runtime:3.4.1",
        "org.eclipse.jetty:jetty-servlet:11.0.26",
        "org.slf4j:slf4j-simple:2.0.17",
        "org.xerial:sqlite-jdbc:3.50.3.0",
    ],
    "avro-converter": ["io.apicurio:apicurio-registry-utils-converter:2.6.13.Final"],
}
MAVEN_ARCHIVES = {
    "apicurio": ["io.apicurio:apicurio-registry-app:2.6.13.Final:tar.gz:all"],
    "elasticsearch": ["org.elasticsearch.distribution.integ-test-zip:elasticsearch:8.19.4:zip"],
    "s3a": ["org.apache.hadoop:hadoop-aws:3.4.1:jar", "software.amazon.awssdk:bundle:2.24.6:jar"],
    "hudi": ["org.apache.hudi:hudi-spark4.0-bundle_2.13:1.2.1:jar"],
    "iceberg-spark": ["org.apache.iceberg:iceberg-spark-runtime-4.0_2.13:1.10.1:jar"],
    "debezium": [
        f"io.debezium:debezium-connector-{name}:3.6.0.Final:tar.gz:plugin" for name in ("mysql", "postgres", "jdbc")
    ],
}

OLDEST_SYSTEM = {"linux": {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}, "osx": {"__osx": "13", "__unix": "0"}}


def folder_of(name: str) -> Path:
    return Path(hudi.__file__).with_name("pins") if name in ("java-17", "hudi") else PINS


def solve_conda(name: str, platform: str) -> list[Pin]:
    system = [
        GenericVirtualPackage(PackageName(part), Version(version), BuildString("0"))
        for part, version in OLDEST_SYSTEM[platform.partition("-")[0]].items()
    ]
    with tempfile.TemporaryDirectory() as cache:
        return solved(CONDA[name], platform, system, Path(cache))


def solve_maven(name: str) -> list[Pin]:
    artifact = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
    dependency = f"<dependency>{artifact}<classifier>{{}}</classifier></dependency>"
    dependencies = "".join(dependency.format(*spec.split(":"), "") for spec in MAVEN[name])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pom.xml").write_text(
            f"<project><modelVersion>4.0.0</modelVersion>{artifact.format('tailrace', 'pins', '1')}"
            f"<dependencies>{dependencies}</dependencies></project>"
        )
        options = ["-DincludeScope=runtime", "-Dmdep.useRepositoryLayout=true", "-DoutputDirectory=jars"]
        subprocess.run(["mvn", "-q", "-B", "dependency:copy-dependencies", *options], cwd=folder, check=True)
        root = Path(folder, "jars")
        return [
            Pin(sha256_of(jar), jar.stat().st_size, f"{MAVEN_CENTRAL.url}/{jar.relative_to(root)}")
            for jar in root.rglob("*.jar")
        ]


def find_archives(name: str) -> list[Pin]:
    """Return the pins of archives that hold their own dependencies."""
    pins = []
    with tempfile.TemporaryDirectory() as folder:
        for spec in MAVEN_ARCHIVES[name]:
            group, artifact, version, suffix, *classifier = spec.split(":")
            options = [f"-Dartifact={spec}", f"-DoutputDirectory={folder}"]
            subprocess.run(["mvn", "-q", "-B", "dependency:copy", *options], cwd=folder, check=True)
            file = Path(folder, "-".join([artifact, version, *classifier]) + f".{suffix}")
            url = "/".join([MAVEN_CENTRAL.url, *group.split("."), artifact, version, file.name])
            pins.append(Pin(sha256_of(file), file.stat().st_size, url))
    return pins


def write(listing: Path, specs: list[str], pins: list[Pin]) -> None:
    header = f"# {' '.join(specs)}: SHA-256, bytes, URL. Written by `python -m tailrace_control.local.repin`."
    listing.parent.mkdir(parents=True, exist_ok=True)
    listing.write_text("".join(f"{line}\n" for line in [header, *sorted(pins, key=lambda pin: pin.url)]))
    print(f"{listing.parent.name}/{listing.name}: {len(pins)} files")


def main(names: list[str]) -> None:
    known = [*CONDA, *MAVEN, *MAVEN_ARCHIVES]
    if not set(names) <= set(known):
        sys.exit(f"the names are {', '.join(known)}")
    for name in names or known:
        if specs := (MAVEN | MAVEN_ARCHIVES).get(name):
            write(
                folder_of(name) / "maven" / f"{name}.txt",
                specs,
                solve_maven(name) if name in MAVEN else find_archives(name),
            )
            continue
        for platform in PLATFORMS.values():
            try:
                write(folder_of(name) / platform / f"{name}.txt", CONDA[name], solve_conda(name, platform))
            except SolverError as error:
                print(f"{platform}/{name}.txt: left as it is. {str(error).strip()}", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1:])
