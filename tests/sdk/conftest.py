"""These tests run as root in a lab that has the SDKs' tools, against its real API and real VMs."""

import os
import shutil
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import pytest

pytest.register_assert_rewrite("e2b_front", "envd", "host", "installs")

import e2b_front  # noqa: E402
import installs  # noqa: E402
import pools  # noqa: E402
import sbx  # noqa: E402
from host import output  # noqa: E402

ADDRESS = "127.0.0.1:8470"
CREDENTIALS = Path("/etc/credstore")


def pytest_runtestloop(session):
    if "SBX_LAB_HOST" not in os.environ and not session.config.option.collectonly:
        pytest.exit("These tests change the host that they run on. Use tests/run sdk.", 2)


def pytest_runtest_setup(item):
    """Only the JavaScript clients may be missing, because their Node comes through micromamba."""
    for marker in item.iter_markers("client"):
        for name in marker.args:
            from_npm = Path(f"/src/tools/packages/clients/{name}.npm").exists()
            if from_npm and not Path("/opt/clients/node").exists():
                pytest.skip("needs micromamba on the machine's PATH")


@pytest.fixture(scope="session", autouse=True)
def api():
    """Selects the small image, makes every deadline long, and has the API listen on TCP as well."""
    files = {
        "/etc/sbx/sbx.conf.d/10-tests.conf": "[Sandbox]\nImage=base\nTTL=1h\nIdle=1h\n"
        "[Host]\nBootTimeout=4min\nAgentTimeout=4min\n",
        "/etc/systemd/system/sbx-api.socket.d/tcp.conf": f"[Socket]\nListenStream={ADDRESS}\n",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    output("systemctl", "daemon-reload")
    output("systemctl", "stop", "sbx-api.service")
    output("systemctl", "restart", "sbx-api.socket")
    output("systemctl", "start", "sbx-preview.socket")
    return SimpleNamespace(tcp=f"http://{ADDRESS}", tls=f"https://{ADDRESS}")


@pytest.fixture(autouse=True)
def pool_starts_empty(api):
    """Otherwise most tests would pay for a member of the pool that the next one does not use."""
    pools.drain()


@pytest.fixture(scope="module")
def certificate(api):
    """Makes the API speak TLS over TCP."""
    path = CREDENTIALS / "sbx.api.certificate"
    CREDENTIALS.mkdir(exist_ok=True)
    output(
        *("openssl", "req", "-x509", "-subj", "/CN=api", "-addext", "subjectAltName=IP:127.0.0.1"),
        *("-newkey", "rsa:2048", "-nodes", "-keyout", CREDENTIALS / "sbx.api.key", "-out", path),
    )
    output("systemctl", "restart", "sbx-api.service")
    yield str(path)
    shutil.rmtree(CREDENTIALS)
    output("systemctl", "restart", "sbx-api.service")


@pytest.fixture(scope="session")
def new_key(api):
    return lambda *options: output("sbxctl", "key", "create", *options).strip()


@pytest.fixture(scope="session")
def new_e2b_account(api):
    """Turns sbx-e2b on, and makes keys for it. What they have made is removed at the end."""
    output("systemctl", "start", "sbx-e2b.socket")
    with ExitStack() as accounts:
        yield lambda *options: accounts.enter_context(closing(e2b_front.Account(*options)))


@pytest.fixture(scope="session")
def e2b(new_e2b_account):
    """A key with the default rights, which allow no network."""
    return new_e2b_account()


@pytest.fixture(scope="session")
def e2b_sandbox(e2b):
    """The reply to the create of a sandbox that tests can share. They need the image dev."""
    return e2b.create()


@pytest.fixture(scope="session")
def shared(new_key):
    """The environment for scenarios that can share one sandbox, which saves them a start."""
    key = new_key("--tenant", "shared")
    with sbx.Client(api_key=key) as client, client.create_sandbox(memory_mib=128) as box:
        yield {"SBX_API_KEY": key, "SANDBOX": box.id}


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    return installs.build_packages(tmp_path_factory.mktemp("packages"))


@pytest.fixture(scope="session")
def installed(packages, tmp_path_factory):
    """The SDKs, each installed from its package as a user would."""
    return installs.Installed(packages, tmp_path_factory.mktemp("installed"))


@pytest.fixture(params=["python", "python-async", "typescript", "go"])
def play(request, installed):
    """Runs one of tests/sdk/scenarios through each SDK in turn."""
    return installed.player(request.param)
