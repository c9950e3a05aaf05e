"""The pages on networks, ports, previews and data sources."""

import json
import re
from pathlib import Path

import pytest
from host import output, sbxctl
from package_servers import publish_wheel
from page import as_root
from sources import psql
from stand_ins import PASSWORD, certify, database_server, resolve

FETCH = "import urllib.request as web; print(web.urlopen('http://good.test/hello').read())"
RETRYING_CURL = "curl -sS --fail --retry 8 --retry-all-errors"
SHOP = """
CREATE TABLE items (id integer, name text); INSERT INTO items VALUES (1, 'nut'), (2, 'bolt');
CREATE TABLE orders (customer text); INSERT INTO orders VALUES ('ada'), ('bo'), ('bo');
CREATE TABLE notes (owner bigint, note text); ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
GRANT SELECT ON items, orders, notes TO reader;
"""
# Prints the broker's reply to the request that is its argument.
ASK = """import os, sys, urllib.request as web
bearer = {"Authorization": "Bearer " + os.environ["JOB_TOKEN"]}
body = sys.argv[1].encode()
print(web.urlopen(web.Request("http://proxy.internal/invoke", body, bearer)).read().decode())
"""


def test_network(open_page, reader, give, put, world):
    page = open_page("sbx.network.7")
    publish_wheel(world)
    package = {"polars": "greeting"}
    give({"crawl.py": FETCH, "sync.py": "print('synced')"})
    give({"untrusted.py": "import greeting, socket\nsocket.gethostbyname('pypi.org')"})
    page.run("run --allow @pypi", "Successfully installed", package)
    page.run("crawl.py", "hello.*synced")
    page.run("untrusted.py", "installed\n.*gaierror", package | {".py\n": ".py || true\n"})

    put("/srv/sync/sync.py", "import socket\nsocket.socket().connect_ex(('192.0.2.7', 80))")
    page.install("Exec=python3 sync.py", "/etc/sbx/jobs/report.conf")
    output("systemctl", "start", "--wait", "sbx@report")
    page.run("network_refused", "192.0.2.7", root=True)

    forward = "type filter hook forward priority 0; policy drop;\n" + page.take("iifname")
    output("nft", "-f", "-", input=f"table inet other {{ chain forward {{\n{forward}}}\n}}\n")
    try:
        assert "hello" in reader.run("sbxctl run --network public -- python3 - <crawl.py")
    finally:
        output("nft", "delete", "table", "inet", "other")

    page.install("MaxAllow=", "/etc/sbx/sbx.conf.d/example.conf")
    reader.run("sbxctl run --allow @npm -- true")
    assert "MaxAllow" in reader.run("sbxctl run --network public -- true", fails=True)


def test_port(open_page, reader):
    page = open_page("sbx.port.7")
    page.run("sbxctl forward", "Directory listing")
    reader.run("kill $!")
    page.run("--publish 8081")

    page.install("MaxPublish=", "/etc/sbx/sbx.conf.d/example.conf")
    page.install("IPAddressDeny", "/etc/systemd/system/sbx-port@.socket.d/example.conf")
    reader.run("sbxctl create --publish 0.0.0.0:9000:80 public")
    assert "192.0.2.0/24" in output("systemctl", "show", "-p", "IPAddressAllow", "sbx-port@public*")

    reader.run("export SBX_API_KEY=$(sudo sbxctl key create)")
    serving = """import sbx
box = sbx.Client().create_sandbox()
server = box.start(["python3", "-u", "-m", "http.server", "3000"])
next(iter(server.stream()))
"""
    page.run_python("box.forward", "Directory listing", before=serving)


def test_preview(open_page, reader, put):
    page = open_page("sbx-preview.8")
    in_background = {'preview "$box" 3000': 'preview "$box" 3000 >link &'}
    await_link = "until grep -s http link; do kill -0 $!; sleep 1; done"
    page.run("sbxctl preview", instead=in_background)
    link = reader.run(await_link).strip()
    shown = re.escape(page.take("sbx_token").strip()).replace(r"\.\.\.", r"\S+")
    assert re.fullmatch(re.sub("[a-z0-9]{24}", "[a-z0-9]{24}", shown), link)
    assert "Directory listing" in reader.run(f"{RETRYING_CURL} -L -b '' '{link}'")
    reader.run("kill $!; rm link")

    certificate, key = (
        put(f"/etc/credstore/sbx.preview.{end}", "") for end in ("certificate", "key")
    )
    certify("*.preview.example", certificate, key)
    put("/etc/sbx/sbx.conf.d/example.conf", "[Host]\nPreviewURL=https://preview.example\n")
    page.install("ListenStream=443", "/etc/systemd/system/sbx-preview.socket.d/override.conf")
    output("systemctl", "restart", "sbx-preview.socket", "sbx-api.service")
    link = reader.run(f'sbxctl preview "$box" 3000 >link &\n{await_link}').strip()
    options = f"--cacert {certificate} --connect-to ::127.0.0.1:443 -L -b ''"
    assert "Directory listing" in output("sh", "-c", f"{RETRYING_CURL} {options} '{link}'")
    reader.run("kill $!")


@pytest.mark.client("openai-agents")
def test_source_and_broker(open_page, reader, give, put, folder, world):
    source, broker = open_page("sbx.source.5"), open_page("sbx.broker.7")
    give({"ask.py": ASK})

    def ask(**request):
        body = json.dumps({"source": "shop", **request}).replace("'", r"'\''")
        return json.loads(reader.run(f"sbxctl run --grant shop -- python3 - '{body}' <ask.py"))

    with database_server(put, folder, "reader", "shop"):
        psql(SHOP + source.take("CREATE POLICY"))
        psql(f"INSERT INTO notes VALUES ({reader.home.stat().st_uid}, 'mine'), (0, 'not mine')")
        put("/etc/sbx/shop.password", PASSWORD, 0o600)
        source.install("Users=@sbx", "/etc/sbx/sources/shop.conf")
        assert ask(q="SELECT note FROM notes")["rows"] == [["mine"]]
        broker.run("sbxctl run --grant shop", r"\[\[3\]\]")
        assert ask(q="SELECT * FROM items") == json.loads(broker.take('"columns"'))
        give({"both.py": broker.take("def invoke") + broker.take("read_csv") + "print(orders)"})
        printed = reader.run("sbxctl run --grant shop -- python3 - <both.py")
        assert re.search(r"bolt.*customer.*ada", printed, re.S)

        # Nothing listens at the first of these addresses.
        resolve(put, "127.0.0.2", "db1")
        resolve(put, "127.0.0.1", "db2")
        failover = put(
            "/etc/sbx/sources/shop.conf.d/hosts.conf", "[Source]\n" + source.take("db1,db2")
        )
        output("systemctl", "daemon-reload")
        assert ask(q="SELECT 1")["rows"] == [[1]]
        failover.unlink()

        encrypted = put("/etc/sbx/shop.cred", "")
        as_root(source.take("systemd-creds"), input=PASSWORD)
        assert encrypted.read_text()
        source.install("Query=orders", "/etc/sbx/sources/shop.conf", {"alice": "reader"})
        assert ask(name="orders", params=["ada"])["rows"] == [["ada"]]

    (world.www / "v1").mkdir()
    (world.www / "v1/models").write_text("the models")
    put("/etc/sbx/llm.key", "secret", 0o600)
    trusted = put("/etc/sbx/llm-ca.pem", world.certificate.read_text())
    lab_api = {"api.example.org/v1": f"good.test/v1\nCAFile={trusted}"}
    source.install("Type=http", "/etc/sbx/sources/llm.conf", lab_api)
    (packages,) = Path("/opt/clients/openai-agents").glob("lib/*/site-packages")
    program = broker.take("OpenAI") + "print(client.models.with_raw_response.list().text)"
    answer = sbxctl("run", "--grant", "llm", "--workspace", packages, "python3", "-", input=program)
    assert "the models" in answer.stdout, answer
