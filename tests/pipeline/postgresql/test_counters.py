"""Tables without a replica identity, whose updates show only in the server's counts."""

import pytest

from tailrace_control.conformance.rig import eventually


@pytest.mark.slow
def test_wait_outlasts_a_transaction_that_keeps_an_earlier_update_unreported(deploy, source):
    source.run("CREATE TABLE t (n int)", "INSERT INTO t VALUES (1)")
    deployment = deploy().start().catch_up()
    with source.connect(autocommit=False) as application:
        application.execute("UPDATE t SET n = 2; COMMIT AND CHAIN")
        assert deployment.wait(16).behind
        eventually(lambda: f"process {application.info.backend_pid}" in deployment.log)
    deployment.assert_equal()
