"""A visitor of preview URLs, and the set-up that the tests of previews share."""

import http.client
import socket
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from host import TIMEOUT, output
from sources import Reply

PORT = 8479
TOKEN_HEADER = "Sbx-Preview-Token"
WEB_SERVER = (Path(__file__).parents[1] / "hostile/web_server.py").read_text()
# Starts that server on two ports, and returns once it listens.
START_SERVER = f"""mkfifo /tmp/ready; cat >/tmp/server.py <<'END'
{WEB_SERVER}
END
setsid python3 /tmp/server.py 3000 3001 >/tmp/ready 2>/dev/null </dev/null &
head -n 1 /tmp/ready
"""
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Key": "a2V5"}


@contextmanager
def listener():
    output("systemctl", "start", "sbx-preview.socket")
    try:
        yield
    finally:
        output("systemctl", "stop", "sbx-preview.socket")


@contextmanager
def with_tls(domain):
    """Gives the listener a certificate for the previews of a domain, and yields its path."""
    folder = Path("/etc/credstore")
    certificate, key = folder / "sbx.preview.certificate", folder / "sbx.preview.key"
    setting = Path("/etc/sbx/sbx.conf.d/45-previews.conf")
    folder.mkdir(mode=0o700, exist_ok=True)
    output(
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-nodes", "-subj", "/CN=previews", "-addext", f"subjectAltName=DNS:*.{domain}"),
        *("-keyout", key, "-out", certificate),
    )
    setting.write_text(f"[Host]\nPreviewURL=https://{domain}:{PORT}\n")
    try:
        output("systemctl", "restart", "sbx-preview.service", "sbx-api.service")
        yield certificate
    finally:
        for path in (certificate, key, setting):
            path.unlink()
        output("systemctl", "restart", "sbx-preview.service", "sbx-api.service")


def raw(data, **more):
    """The target at which the guest's server answers with these bytes."""
    return "/raw?" + urlencode({"hex": data.hex(), **more})


def read_to_end(connection):
    """Returns what arrives, and whether the connection was then closed in order."""
    received = b""
    try:
        while data := connection.recv(1 << 16):
            received += data
    except ConnectionResetError:
        return received, False
    return received, True


class Visitor:
    """Visits a preview, as the API describes it, with its token in the header."""

    def __init__(self, preview, address="127.0.0.1", context=None):
        self.preview, self.address, self.context = preview, address, context
        self.host = urlsplit(preview["origin"]).netloc
        self.token = preview.get("token")

    def but(self, **changes):
        other = Visitor(self.preview, self.address, self.context)
        vars(other).update(changes)
        return other

    def connect(self):
        plain = socket.create_connection((self.address, PORT), TIMEOUT)
        if self.context:
            return self.context.wrap_socket(plain, server_hostname=self.host.split(":")[0])
        return plain

    def headers(self, more=None):
        return (
            {"Host": self.host} | ({TOKEN_HEADER: self.token} if self.token else {}) | (more or {})
        )

    def head(self, target, headers=None, method="GET"):
        lines = [f"{name}: {value}" for name, value in self.headers(headers).items()]
        return "\r\n".join([f"{method} {target} HTTP/1.1", *lines, "", ""]).encode()

    def __call__(self, target="/echo", headers=None, method="GET", body=None):
        with closing(http.client.HTTPConnection(self.address, PORT)) as connection:
            connection.sock = self.connect()
            connection.request(method, target, body, self.headers(headers))
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())

    def outcome(self, *request, **options):
        """The status, and the listener's own reason if it gave one."""
        reply = self(*request, **options)
        return reply.status, reply.headers["Sbx-Preview-Error"]

    @contextmanager
    def sending(self, data):
        with self.connect() as connection:
            connection.sendall(data)
            yield connection
