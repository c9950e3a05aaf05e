"""Release 2.8.1 of E2B's interpreter, which calls https://49999-ID.DOMAIN whatever it is told."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import visitor
from host import read_until

DOMAIN = "sbx.test"
NAME_SERVER = "127.0.0.54"
RESOLVER_SETTINGS = Path("/etc/resolv.conf")


@contextmanager
def wildcard_dns():
    """Makes every name below the domain stand for this host."""
    command = [
        *("dnsmasq", "--no-daemon", "--conf-file=", "--no-resolv", "--no-hosts", "--local=/#/"),
        *("--bind-interfaces", f"--listen-address={NAME_SERVER}", f"--address=/{DOMAIN}/127.0.0.1"),
    ]
    usual_settings = RESOLVER_SETTINGS.read_text()
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        try:
            read_until(server.stderr, b"started")
            RESOLVER_SETTINGS.write_text(f"nameserver {NAME_SERVER}\n")
            yield
        finally:
            RESOLVER_SETTINGS.write_text(usual_settings)
            server.terminate()


@pytest.mark.client("e2b-old")
def test_the_old_interpreter_works_through_wildcard_dns_and_tls(e2b):
    program = """
        import httpx, os, ssl
        from e2b_code_interpreter import Sandbox

        class HangUp(Exception):
            pass

        def hang_up(_):
            raise HangUp

        with Sandbox.create("python", timeout=3600, request_timeout=300) as box:
            assert box.run_code("kept = 6 * 7; kept").text == "42"
            try:
                box.run_code("import signal; print(); signal.pause()", on_stdout=hang_up)
            except HangUp:
                pass
            assert box.run_code("kept").text == "42"

            context = box.create_code_context(language="bash")
            assert box.run_code("pwd", context=context).logs.stdout == ["/home/user\\n"]
            box.remove_code_context(context)

            trust = ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])
            url = f"https://{box.get_host(49999)}/contexts"
            stranger = httpx.get(url, verify=trust, timeout=None)
            assert stranger.status_code == 401, stranger.text
    """
    with wildcard_dns(), visitor.with_tls(DOMAIN) as certificate:
        e2b.python(program, client="e2b-old", SSL_CERT_FILE=str(certificate))
