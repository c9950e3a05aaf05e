"""One pass through sbx-e2b on each VMM. tests/sdk has the rest, with E2B's own clients."""

import sys
from contextlib import closing
from pathlib import Path

import pytest
from host import output, run

sys.path.append(str(Path(__file__).parents[1] / "sdk"))

from e2b_front import Account
from envd import Envd


@pytest.fixture
def account(configure):
    configure("[Host]\nE2BTemplates=base=base\n")
    assert run("systemctl", "is-enabled", "sbx-e2b.socket").stdout == "disabled\n"
    output("systemctl", "start", "sbx-e2b.socket")
    try:
        with closing(Account()) as opened:
            yield opened
    finally:
        output("systemctl", "stop", "sbx-e2b.socket")


@pytest.mark.quick
@pytest.mark.vmm
def test_a_sandbox_and_its_token_outlast_a_pause(account):
    with account.sandbox() as sandbox:
        path, envd = f"/sandboxes/{sandbox['sandboxID']}", Envd(sandbox)
        assert envd.write(b"kept", path="/dev/shm/file").status == 200
        account.expect(204, "POST", f"{path}/pause")
        assert envd.read("/dev/shm/file").status == 502
        account.expect(201, "POST", f"{path}/connect", {"timeout": 3600})
        assert envd.output("pwd; cat /dev/shm/file") == "/home/user\nkept"
