"""An internet and a LAN, in network namespaces of the sealed lab.

The internet has no route to the pool or the LAN, so an answer from it proves that NAT works.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from host import output, read_until, run, spawned

HOST_PUBLIC, HOST_PRIVATE = "203.0.113.1", "10.9.0.1"
SHARED, OTHER, DOCUMENTATION = "198.51.100.10", "198.51.100.20", "192.0.2.7"
LAN = "10.9.0.2"
# The link-local one stands in for a cloud's metadata service.
CLOSED = (LAN, "172.16.0.9", "192.168.0.9", "100.64.0.9", "169.254.77.7", "198.18.0.9", "240.0.0.9")
IPV6 = "2001:db8::2"
ECHO, GREETER, SOURCE, SINK = 7000, 7001, 7002, 7003
NAMES = {
    SHARED: (
        "good.test",
        "evil.test",
        "deep.wild.test",
        "wild.test",
        "deb.debian.org",
        "pypi.org",
        "files.pythonhosted.org",
        "registry.npmjs.org",
    ),
    OTHER: ("other.test",),
    LAN: ("inside.test",),
    HOST_PUBLIC: ("host.test",),
}
LONG_TEXT = ",".join(letter * 250 for letter in "abc")


def ip(*lines, namespace=None):
    output("ip", *(("-n", namespace) if namespace else ()), "-batch", "-", input="\n".join(lines))


def inside(namespace, *command):
    return ["ip", "netns", "exec", namespace, *command]


def answers(address, port=ECHO, namespace=None, timeout=60):
    """Says whether a connection can be made, from the lab host or from one of its namespaces."""
    if namespace:
        probe = f"timeout 2 bash -c ': </dev/tcp/{address}/{port}'"
        return run(*inside(namespace, "sh", "-c", probe)).returncode == 0
    try:
        with socket.create_connection((address, port), timeout) as connection:
            connection.sendall(b"!")
            return connection.recv(1) == b"!"
    except OSError:
        return False


def sbx_traces():
    """Returns the host's links, addresses, routes, rules and forwarding settings."""
    listings = ("ip -o link", "ip -o address", "ip route show table all", "nft -s list ruleset")
    forwarding = Path("/proc/sys/net/ipv4/conf").glob("*/forwarding")
    return {command: output(*command.split()) for command in listings} | {
        str(path): path.read_text() for path in forwarding
    }


class World:
    def __init__(self, folder):
        self.folder = folder
        self.www = folder / "www"
        self.certificate = folder / "certificate.pem"

    def forget(self):
        for name in ("seen", "queries"):
            os.truncate(self.folder / name, 0)

    def seen(self):
        """Returns what has reached any server since forget(). Servers log before they answer."""
        return [json.loads(line) for line in (self.folder / "seen").read_text().splitlines()]

    def queries(self):
        return (self.folder / "queries").read_text()


def _wire(namespace, ours, theirs, more):
    ip(
        f"netns add {namespace}",
        f"link add {namespace} type veth peer name eth0 netns {namespace}",
        f"link set {namespace} addrgenmode none",
        f"address add {ours}/24 dev {namespace}",
        f"link set {namespace} up",
    )
    ip(
        "link set lo up",
        f"address add {theirs}/24 dev eth0",
        "link set eth0 up",
        *(f"address add {address}/32 dev lo" for address in more),
        namespace=namespace,
    )


def _name_server(folder):
    """Returns the command for a DNS server on the loopback, where systemd-resolved would be."""
    records = [
        f"--host-record={name},{address}" for address, names in NAMES.items() for name in names
    ]
    return [
        *("dnsmasq", "--no-daemon", "--conf-file=", "--no-resolv", "--no-hosts", "--local=/#/"),
        *("--bind-interfaces", "--listen-address=127.0.0.53", "--log-queries"),
        f"--log-facility={folder}/queries",
        f"--txt-record=good.test,{LONG_TEXT}",
        *records,
    ]


def _certify(folder):
    names = ",".join(f"DNS:{name}" for name in NAMES[SHARED] + NAMES[OTHER])
    output(
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-nodes", "-subj", "/CN=lab", "-addext", f"subjectAltName={names}"),
        *("-keyout", folder / "key.pem", "-out", folder / "certificate.pem"),
    )


@contextmanager
def built():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        (folder / "www").mkdir()
        (folder / "www/hello").write_text("hello\n")
        (folder / "seen").touch()
        _certify(folder)
        for namespace in ("wan", "lan"):
            stack.callback(ip, f"link del {namespace}", f"netns del {namespace}")
        _wire("wan", HOST_PUBLIC, "203.0.113.2", (SHARED, OTHER, DOCUMENTATION))
        _wire("lan", HOST_PRIVATE, LAN, CLOSED[1:])
        ip(
            "route add default via 203.0.113.2",
            "address add 2001:db8::1/64 dev wan nodad",
            *(f"route add {address} via {LAN}" for address in CLOSED[1:]),
        )
        ip(f"address add {IPV6}/64 dev eth0 nodad", namespace="wan")
        ip(f"route add default via {HOST_PRIVATE}", namespace="lan")

        serve = (sys.executable, "-B", Path(__file__).with_name("servers.py"), folder)
        for command in (inside("wan", *serve), inside("lan", *serve), serve):
            read_until(stack.enter_context(spawned(*command, stderr=None)).stdout, b"ready\n")
        names = stack.enter_context(spawned(*_name_server(folder), stdout=subprocess.DEVNULL))
        read_until(names.stderr, b"started")
        drain = stack.enter_context(spawned("cat", stdin=names.stderr, stdout=subprocess.DEVNULL))
        stack.callback(drain.kill)

        resolver = Path("/etc/resolv.conf")
        stack.callback(resolver.write_text, resolver.read_text())
        resolver.write_text("nameserver 127.0.0.53\nsearch lan.test\n")
        yield World(folder)
