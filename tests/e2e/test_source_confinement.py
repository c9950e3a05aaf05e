"""What the process that talks to a PostgreSQL or an HTTP server can reach, and what it cannot."""

import fcntl
import json
import os
import select
import shutil
import socket
import struct
from contextlib import contextmanager
from pathlib import Path

import pytest
from host import Box, events, main_pid, output, read_until, spawned
from sources import (
    API_KEY,
    API_REQUESTS,
    PASSWORD,
    Caller,
    changed_file,
    define,
    psql,
    source_pid,
    with_servers,
    with_sqlite,
)
from tracee import SEIZE, traced

KEYS = Path("/var/lib/sbx/broker/keys.json")
CREDENTIALS = Path("/run/credentials/sbx-broker.service")
POSTGRESQL_SOCKET = b"/run/postgresql/.s.PGSQL.5432"
BROKER_SOCKET = b"/run/sbx/broker/jobs/socket"
FIOSETOWN = 0x8901
# The broker would stop an idle process by itself after 30 seconds.
BEFORE_IDLE_STOP = 25


def give(source, path, user):
    shutil.copy(source, path)
    shutil.chown(path, user)
    path.chmod(0o600)


@contextmanager
def logins_by_certificate_and_by_uid(folder):
    """The one self-signed certificate is the server's, the client's, and their authority."""
    give(folder / "key.pem", folder / "server.key", "postgres")
    give(folder / "key.pem", folder / "client.key", "sbx-broker")
    psql('CREATE ROLE lab LOGIN; CREATE ROLE "sbx-broker" LOGIN')
    settings = f"""
        ssl = on
        ssl_cert_file = '{folder}/certificate.pem'
        ssl_ca_file = '{folder}/certificate.pem'
        ssl_key_file = '{folder}/server.key'
    """
    rule = "hostssl shop lab all cert\n"
    with (
        changed_file(psql("SHOW config_file").strip(), lambda text: text + settings),
        changed_file(psql("SHOW hba_file").strip(), lambda text: rule + text),
    ):
        output("systemctl", "restart", "postgresql")
        yield
        psql('DROP ROLE lab, "sbx-broker"')


@pytest.fixture(scope="module")
def served(defaults):
    with (
        with_sqlite() as folder,
        with_servers(folder) as port,
        logins_by_certificate_and_by_uid(folder),
    ):
        yield folder, port


@pytest.fixture(scope="module")
def caller(served):
    """Its sandbox may also use the source `trial`, which each test defines as it needs."""
    define("trial", "Type=http", "URL=https://api.test")
    grants = "shop api file trial"
    yield Caller(Box(output("sbxctl", "create", "--grant", grants, "shared-broker").strip()))
    output("sbxctl", "stop", "shared-broker")


def use(caller, source):
    if source == "api":
        assert caller.send("GET", "/http/api/open/page").body == b"page "
    else:
        assert caller.query(source, "SELECT 1").rows == [[1]]


@contextmanager
def unconfined_pair():
    """Yields a process and its child. They have the broker's uid and mounts, and no other limit."""
    enter = ("nsenter", "--mount", "--target", main_pid("sbx-broker"))
    become = ("setpriv", "--reuid=sbx-broker", "--regid=sbx-broker", "--clear-groups")
    script = "exec 3<&0; cat <&3 & echo $!; read"
    with spawned(*enter, *become, "bash", "-c", script) as parent:
        yield parent.pid, int(read_until(parent.stdout, b"\n"))


def may_connect(process, path):
    descriptor = process.call("socket", socket.AF_UNIX, socket.SOCK_STREAM)
    address = struct.pack("H", socket.AF_UNIX) + path
    return descriptor >= 0 and process.may("connect", descriptor, address, len(address))


def try_everything(process, folder, neighbour):
    """Returns whether each attempt succeeds. None of them does any harm."""
    database = folder / "data/file.db"
    owned = process.call("socket", socket.AF_INET, socket.SOCK_DGRAM)
    vector = struct.pack("QQ", process.scratch + 2048, 1)
    mapped = int(Path(f"/proc/{neighbour}/maps").read_text().partition("-")[0], 16)
    remote = struct.pack("QQ", mapped, 1)
    return {
        "read the signing key": process.may_open(KEYS),
        "overwrite the signing key": process.may_open(KEYS, os.O_WRONLY),
        "open the signing key to all": process.may("chmod", KEYS, 0o600),
        "truncate the signing key": process.may("truncate", KEYS, KEYS.stat().st_size),
        "list the credentials": process.may_open(CREDENTIALS),
        "read a password": process.may_open(CREDENTIALS / "till"),
        "read an API's key": process.may_open(CREDENTIALS / "api"),
        "read a TLS key": process.may_open(folder / "client.key"),
        "read a SQLite file": process.may_open(database),
        "write a SQLite file": process.may_open(database, os.O_RDWR),
        "link a SQLite file": process.may("link", database, folder / "data/link"),
        "make a file": process.may_open(folder / "data/made", os.O_WRONLY | os.O_CREAT),
        "read memory in /proc": process.may_open(f"/proc/{neighbour}/mem"),
        "read an environment": process.may_open(f"/proc/{neighbour}/environ"),
        "open a descriptor": process.may_open(f"/proc/{neighbour}/fd/0", os.O_PATH),
        "look through a root": process.may_open(f"/proc/{neighbour}/root{KEYS}"),
        "copy memory": process.may("process_vm_readv", neighbour, vector, 1, remote, 1),
        "get a pidfd": process.may("pidfd_open", neighbour),
        "send a signal": process.may("kill", neighbour, 0),
        "signal a thread": process.may("tgkill", neighbour, neighbour, 0),
        "signal by fcntl": process.may("fcntl", owned, fcntl.F_SETOWN, neighbour),
        "signal by ioctl": process.may("ioctl", owned, FIOSETOWN, struct.pack("i", neighbour)),
        "reach a process's limits": process.may("prlimit64", neighbour),
        "log in by uid": may_connect(process, POSTGRESQL_SOCKET),
        "get a datagram socket": process.may(
            "socketpair", socket.AF_UNIX, socket.SOCK_DGRAM, 0, bytes(8)
        ),
        "trace": process.may("ptrace", SEIZE, neighbour),
    }


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("source", "own"), [("shop", PASSWORD), ("api", API_KEY)], ids=["pg", "http"]
)
def test_a_source_process_reaches_no_secret_but_its_own(served, caller, source, own):
    folder, _ = served
    for each in ("file", "shop", "api"):
        use(caller, each)
    pid = source_pid(source, caller.box)
    peers = {source_pid(each, caller.box) for each in ("file", "shop", "api")} - {pid}
    seed = json.loads(KEYS.read_text())["seed"]
    secrets = [PASSWORD.encode(), API_KEY.encode(), seed.encode(), bytes.fromhex(seed)]

    # It has the broker's socket pair and its own connections, but no file and no journal.
    held = {path.name: os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()}
    assert (held.pop("1"), held.pop("2")) == ("/dev/null", "/dev/null")
    assert all(target.startswith(("socket:", "anon_inode:", "pipe:")) for target in held.values())
    brokers = Path(f"/proc/{main_pid('sbx-broker')}/fd").iterdir()
    assert not {os.readlink(path) for path in brokers} & set(held.values())

    with unconfined_pair() as (control, neighbour):
        with traced(pid) as process:
            assert [secret for secret in secrets if process.holds(secret)] == [own.encode()]
            assert process.may_open("/etc/hosts")
            attempts = try_everything(process, folder, neighbour)
            assert [name for name, succeeded in attempts.items() if succeeded] == []
            for peer in (*peers, int(main_pid("sbx-broker"))):
                assert not process.may_open(f"/proc/{peer}/mem")
                assert not process.may("kill", peer, 0)
        with traced(control) as process:
            attempts = try_everything(process, folder, neighbour)
            assert [name for name, succeeded in attempts.items() if not succeeded] == []
    (folder / "data/link").unlink()
    use(caller, source)
    assert source_pid(source, caller.box) == pid


@pytest.mark.parametrize("source", ["shop", "api", "file"])
def test_a_source_process_may_ask_the_kernel_for_the_time(caller, source):
    """The C library does so on a host whose clock source the vDSO cannot read, such as HPET."""
    use(caller, source)
    with traced(source_pid(source, caller.box)) as process:
        assert process.may("gettimeofday", bytes(16))


def login_of(caller, connection, *lines):
    define("trial", "Type=postgresql", f"Connection={connection}", *lines)
    sql = "SELECT current_user::text, ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    reply = caller.query("trial", sql)
    assert reply.status == 200, events(caller.box.name, "call")[-1]["MESSAGE"]
    return tuple(reply.rows[0])


def test_peer_authentication_works_and_does_not_open_the_brokers_socket(caller):
    for connection in ("dbname=shop", "postgresql:///shop?host=/run/postgresql"):
        assert login_of(caller, connection) == ("sbx-broker", False)
    with traced(source_pid("trial", caller.box)) as process:
        assert may_connect(process, POSTGRESQL_SOCKET)
        assert not may_connect(process, BROKER_SOCKET)
        assert not process.may_open(KEYS)


def test_the_files_that_a_connection_names_are_read(served, caller, put, drop_in):
    folder, _ = served
    tls = {
        "host": "localhost",
        "dbname": "shop",
        "user": "lab",
        "sslmode": "verify-full",
        "sslrootcert": folder / "certificate.pem",
        "sslcert": folder / "certificate.pem",
        "sslkey": folder / "client.key",
    }
    pairs = [f"{key}={value}" for key, value in tls.items()]
    assert login_of(caller, " ".join(pairs)) == ("lab", True)
    put("/etc/postgresql-common/pg_service.conf", "\n".join(["[lab]", *pairs, ""]))
    assert login_of(caller, "service=lab") == ("lab", True)

    passwords = put(folder / "passwords", f"*:*:*:clerk:{PASSWORD}\n")
    shutil.chown(passwords, "sbx-broker")
    passwords.chmod(0o600)
    drop_in("sbx-broker.service", f"[Service]\nEnvironment=PGPASSFILE={passwords}\n")
    assert login_of(caller, "host=127.0.0.1 dbname=shop user=clerk") == ("clerk", True)
    # A source that has a password of its own does not get the file, and an API not even its name.
    for source in ("shop", "api"):
        use(caller, source)
        with traced(source_pid(source, caller.box)) as process:
            assert not process.may_open(passwords)
            assert process.holds(b"PGPASSFILE=/") == (source == "shop")


def test_revocation_lists_are_read(served, caller):
    """libpq would silently ignore an sslcrl that the process may not open."""
    folder, _ = served
    lists = folder / "lists"
    lists.mkdir()
    (folder / "index").touch()
    (folder / "ca.conf").write_text(
        "[ca]\ndefault_ca=lab\n[lab]\ndatabase=index\ndefault_md=sha256"
    )
    authority = ("openssl", "ca", "-config", "ca.conf", "-keyfile", "key.pem")
    authority += ("-cert", "certificate.pem", "-crldays", "1")
    output(*authority, "-gencrl", "-out", "lists/empty.pem", cwd=folder)
    output("openssl", "rehash", lists)
    output(*authority, "-revoke", "certificate.pem", cwd=folder)
    output(*authority, "-gencrl", "-out", "lists/revoked.pem", cwd=folder)
    connection = (
        f"host=localhost dbname=shop user=lab sslmode=verify-full sslkey={folder}/client.key "
        f"sslcert={folder}/certificate.pem sslrootcert={folder}/certificate.pem"
    )

    assert login_of(caller, f"{connection} sslcrldir={lists}") == ("lab", True)
    with traced(source_pid("trial", caller.box)) as process:
        assert not process.may_open(lists / "revoked.pem")
    define("trial", "Type=postgresql", f"Connection={connection} sslcrl={lists}/revoked.pem")
    assert caller.query("trial", "SELECT 1").refusal == (502, "source_unavailable")
    assert "certificate verify failed" in events(caller.box.name, "call")[-1]["MESSAGE"]


def test_names_resolve_and_the_systems_authorities_are_trusted(served, caller):
    folder, port = served
    name_server = (
        *("dnsmasq", "--no-daemon", "--conf-file=", "--no-resolv", "--no-hosts", "--local=/#/"),
        *("--bind-interfaces", "--listen-address=127.0.0.53"),
        "--host-record=api.test,127.0.0.1",
    )
    certificate = (folder / "certificate.pem").read_text()
    with (
        spawned(*name_server) as names,
        changed_file("/etc/resolv.conf", lambda _: "nameserver 127.0.0.53\n"),
        changed_file("/etc/ssl/certs/ca-certificates.crt", lambda text: text + certificate),
    ):
        read_until(names.stderr, b"started")
        define("trial", "Type=http", f"URL=https://api.test:{port}")
        assert caller.send("GET", "/http/trial/page").body == b"page "
        connection = "host=api.test dbname=shop user=clerk"
        define("trial", "Type=postgresql", f"Connection={connection}")
        assert caller.query("trial", "SELECT 1").refusal == (502, "source_unavailable")
    assert "no password supplied" in events(caller.box.name, "call")[-1]["MESSAGE"]


def test_a_replaced_file_is_read_by_a_new_process(served, caller):
    folder, _ = served
    use(caller, "api")
    old = os.pidfd_open(source_pid("api", caller.box))
    with changed_file(folder / "certificate.pem", lambda text: text):
        assert select.select([old], [], [], BEFORE_IDLE_STOP)[0]
        use(caller, "api")


@pytest.mark.parametrize("refused", ["landlock_create_ruleset", "landlock_restrict_self"])
def test_a_process_that_cannot_confine_itself_reaches_no_server(caller, drop_in, refused):
    drop_in("sbx-broker.service", f"[Service]\nSystemCallFilter=~{refused}\n")
    API_REQUESTS.clear()
    assert caller.query("shop", "SELECT 1").refusal == (502, "source_unavailable")
    assert caller.send("GET", "/http/api/open/page").refusal == (502, "source_unavailable")
    assert not API_REQUESTS
    assert all("Landlock" in each["MESSAGE"] for each in events(caller.box.name, "call")[-2:])
