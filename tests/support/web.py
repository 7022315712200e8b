"""HTTP calls, and servers that a test answers for."""

import json
from http.client import HTTPConnection

from prometheus_client.parser import text_string_to_metric_families


def get(url, path="/", method="GET", body=None, **headers):
    """The status and the text."""
    connection = HTTPConnection(url.removeprefix("http://"), timeout=60)
    try:
        connection.request(method, path, body, headers)
        answer = connection.getresponse()
        return answer.status, answer.read().decode()
    except ConnectionRefusedError:
        return 0, ""
    finally:
        connection.close()


def get_json(url, path, **more):
    status, text = get(url, path, **more)
    assert status == 200, text
    return json.loads(text)


def metrics(url):
    """Each sample's value, by its name and the values of its labels but the pipeline's."""
    families = text_string_to_metric_families(get(url, "/metrics")[1])
    samples = (sample for family in families for sample in family.samples)
    return {(s.name, *(v for k, v in sorted(s.labels.items()) if k != "pipeline" and v)): s.value for s in samples}
