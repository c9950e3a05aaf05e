"""A real PostgreSQL and a real HTTPS server, from real guests."""

import errno
import mmap
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from host import (
    SNAPSHOTS,
    Box,
    events,
    journal,
    journal_from_here,
    output,
    read_until,
    spawned,
    template_of,
)
from sources import (
    API_KEY,
    API_REQUESTS,
    CONNECTION,
    PASSWORD,
    Api,
    Caller,
    define,
    psql,
    with_servers,
    with_sqlite,
    write_secret,
)


@pytest.fixture(scope="module", autouse=True)
def served(defaults):
    with with_sqlite() as folder, with_servers(folder) as port:
        yield folder, port


@pytest.fixture(scope="module")
def caller(served):
    yield Caller(
        Box(output("sbxctl", "create", "--grant", "shop till api", "shared-broker").strip())
    )
    output("sbxctl", "stop", "shared-broker")


def login(served, role="clerk"):
    return "Type=postgresql", CONNECTION.format(role), f"Credential={served[0]}/pass%word"


def await_sessions(job, condition, count):
    """Waits, inside the server, until the job has that many sessions that meet the condition."""
    rows = f"SELECT count(*) FROM pg_stat_activity WHERE application_name = 'sbx@{job}'"
    pause = "PERFORM pg_sleep(0.02), pg_stat_clear_snapshot();"
    psql(f"DO $$ BEGIN WHILE ({rows} AND {condition}) <> {count} LOOP {pause} END LOOP; END $$")


@pytest.mark.smoke
def test_the_database_keeps_a_source_read_only(caller):
    """The database role may write, so only the source's ReadOnly= can stop these statements."""
    for sql in (
        "INSERT INTO items (name) VALUES ('x') RETURNING id",
        "WITH gone AS (DELETE FROM items RETURNING *) SELECT * FROM gone",
        "SELECT add_item()",
        "SELECT nextval('items_id_seq')",
        "SELECT 1; DELETE FROM items",
        "COMMIT; DELETE FROM items",
        "SELECT set_config('transaction_read_only', 'off', false), add_item()",
        "SET default_transaction_read_only = off",
        "COPY items TO STDOUT",
        "COPY items FROM STDIN",
        "DO $$ BEGIN COMMIT; DELETE FROM items; END $$",
        "SELECT * INTO TEMP copy FROM items",
        "LOAD 'plpgsql'",
        "",
    ):
        assert caller.query("shop", sql).refusal in ((403, "read_only"), (400, "query_failed")), sql
    caller.query("shop", "SELECT set_config('transaction_read_only', NULL, false), add_item()")
    assert psql("SELECT count(*) FROM items") == "2\n"

    assert (
        caller.query(
            "till", "INSERT INTO items (name) VALUES ($1)", "'); DROP TABLE items; --"
        ).json["changed"]
        == 1
    )
    for sql in ("COPY items FROM STDIN", "ALTER ROLE CURRENT_USER PASSWORD 'known'"):
        assert caller.query("till", sql).refusal == (403, "not_allowed")
    warnings = [record["MESSAGE"] for record in journal("SBX_EVENT=broker", "SBX_SOURCE=shop")]
    assert any("sequence" in each for each in warnings) == (
        int(psql("SHOW server_version_num")) < 160000
    )
    assert caller.query("shop", "SELECT count(*) FROM items").rows == [[3]]
    assert caller.query("till", "DELETE FROM items WHERE id > 2 RETURNING 1").rows == [[1]]


def test_no_session_state_outlasts_a_call(caller, create):
    probe = "SELECT pg_backend_pid(), current_setting('work_mem'), count(*) FROM pg_locks "
    probe += "WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
    before = caller.query("till", probe).rows
    change = "SELECT set_config('work_mem', '77MB', false), pg_try_advisory_lock(1)"
    assert caller.query("till", change).rows == [["77MB", True]]
    assert caller.query("till", probe).rows == before
    assert Caller(create("--grant", "till")).query("till", probe).rows[0][0] != before[0][0]


def test_values_survive_postgresql(caller):
    expected = {
        "NULL::int": None,
        "9223372036854775807": 2**63 - 1,
        "0.1000000000000000000000000001": "0.1000000000000000000000000001",
        "'NaN'::numeric": "NaN",
        "'NaN'::float8": "NaN",
        "0.1::float8 + 0.2": 0.1 + 0.2,
        "2::float8": 2.0,
        "true": True,
        "date '2024-02-29'": "2024-02-29",
        "timestamptz '2024-01-02 03:04:05.678901+01'": "2024-01-02T02:04:05.678901+00:00",
        "timestamp '2024-01-02 03:04:05'": "2024-01-02T03:04:05",
        "timetz '03:04:05+05:30'": "03:04:05+05:30",
        "interval '1 day 2 s'": "P1DT2S",
        "'\\x00ff'::bytea": {"base64": "AP8="},
        """'{"a": [9007199254740993, null]}'::jsonb""": {"a": [9007199254740993, None]},
        "E'\"\\\\\\n\\x01😀'": '"\\\n\x01😀',
        """ARRAY[['a,"b', NULL], ['NULL', '']]""": [['a,"b', None], ["NULL", ""]],
    }
    assert repr(caller.query("shop", "SELECT " + ", ".join(expected)).rows) == repr(
        [[*expected.values()]]
    )
    values = [
        None,
        7,
        -(2**63),
        0.1,
        False,
        "'😀",
        {"base64": "AP8="},
        {"a": [1]},
        ['"', None],
        "1.10",
    ]
    sql = "SELECT $1, $2, $3, $4, $5, $6, $7, $8::jsonb, $9::text[], $10::numeric"
    assert caller.query("shop", sql, *values).rows == [values]
    assert caller.query("shop", "SELECT $1::jsonb::text", [19.99]).rows == [["[19.99]"]]
    assert (
        "$1"
        in caller.query("shop", "SELECT * FROM items WHERE id = %s", 1).json["error"]["message"]
    )


def test_row_level_security_sees_a_job_that_cannot_pass_for_another(caller):
    psql(f"INSERT INTO notes VALUES ('{caller.box.name}', 'mine'), ('other', 'theirs')")
    assert caller.query("shop", "SELECT note FROM notes").rows == [["mine"]]
    lie = "WITH lie AS MATERIALIZED (SELECT set_config('sbx.job', 'other', true) AS job) "
    assert caller.query(
        "shop", lie + "SELECT job, (SELECT note FROM notes WHERE lie.job <> '') FROM lie"
    ).rows == [["other", "mine"]]
    assert caller.query("shop", "SELECT current_setting('sbx.owner')").rows == [["0"]]


def test_a_job_sees_the_tables_that_it_may_read(caller):
    described = caller.send("GET", "/sources/shop").json
    assert (described["description"], described["read_only"]) == ("What we sell", True)
    assert [table["name"] for table in described["tables"]] == ["items", "notes"]
    assert described["tables"][0]["columns"][1] == {
        "name": "name",
        "type": "text",
        "nullable": False,
    }


def test_sources_and_credentials_change_under_a_running_job(served, create):
    folder, _ = served
    define(
        "named",
        *login(served, "boss")[:2],
        f"Credential={folder}/later",
        "Query=item SELECT name FROM items WHERE id = $1",
    )
    since = journal_from_here()
    caller = Caller(create("--grant", "named shop"))
    output("systemctl", "daemon-reload")
    assert caller.query("named", None, 1, name="item").refusal == (502, "source_unavailable")
    assert caller.query("shop", "SELECT 1").rows == [[1]]

    def query_with(password):
        write_secret(folder / "later", password)
        output("systemctl", "daemon-reload")
        return caller.query("named", None, 1, name="item")

    assert query_with("wrong").refusal == (502, "source_unavailable")
    assert query_with(PASSWORD).rows == [["nut"]]
    assert caller.query("named", "SELECT 1").refusal == (403, "not_allowed")
    assert caller.send("GET", "/sources/named").json["tables"] == []
    said = "\n".join(record["MESSAGE"] for record in events(caller.box.name, "call"))
    assert "later was missing" in said and "password authentication failed" in said
    assert "superuser" in journal(since, "SBX_EVENT=broker", "SBX_SOURCE=named")[0]["MESSAGE"]


def test_a_credential_serves_its_own_address_and_a_bad_one_stops_no_other(served, create):
    folder, port = served
    define("moved", "Type=http", "URL=https://old.test", f"Credential={folder}/pass%word")
    define(
        "misfiled",
        "Type=http",
        f"URL=https://localhost:{port}",
        f"CredentialEncrypted={folder}/api.cred",
    )
    output("systemctl", "daemon-reload")
    define(
        "moved",
        "Type=http",
        f"URL=https://localhost:{port}",
        f"Credential={folder}/pass%word",
        f"CAFile={folder}/certificate.pem",
    )
    caller = Caller(create("--grant", "moved misfiled shop"))
    API_REQUESTS.clear()
    for source in ("moved", "misfiled"):
        assert caller.send("GET", f"/http/{source}/page").refusal == (502, "source_unavailable")
    assert (API_REQUESTS, caller.query("shop", "SELECT 1").rows) == ([], [[1]])
    output("systemctl", "daemon-reload")
    assert caller.send("GET", "/http/moved/page").status == 200
    assert API_REQUESTS[0].headers["Authorization"] == f"Bearer {PASSWORD}"


def test_a_query_is_cancelled_with_its_job_and_delays_no_other(caller, create):
    def cancellations():
        log = output("sh", "-c", "cat /var/log/postgresql/*.log")
        return log.count("canceling statement due to user request")

    slow, earlier = Caller(create("--grant", "shop")), cancellations()
    with ThreadPoolExecutor() as threads:
        threads.submit(slow.query, "shop", "SELECT pg_sleep(3600)")
        await_sessions(slow.box.name, "wait_event = 'PgSleep'", 1)
        assert caller.query("shop", "SELECT 1").rows == slow.query("shop", "SELECT 1").rows == [[1]]
        output("sbxctl", "stop", slow.box.name)
    await_sessions(slow.box.name, "true", 0)
    assert cancellations() > earlier


def test_postgresql_has_its_limits_and_a_lost_connection_is_made_anew(served, create):
    define("small", *login(served), "MaxRows=2", "Timeout=3s")
    output("systemctl", "daemon-reload")
    caller = Caller(create("--grant", "small"))
    reply = caller.query("small", "SELECT generate_series(1, 1000000000)")
    assert (reply.rows, reply.json["truncated"]) == ([[1], [2]], True)
    assert caller.query(
        "small", "SELECT set_config('statement_timeout', '0', true), pg_sleep(3600)"
    ).refusal == (504, "timeout")
    ((pid,),) = caller.query("small", "SELECT pg_backend_pid()").rows
    psql(f"SELECT pg_terminate_backend({pid}, 60000)")
    assert caller.query("small", "SELECT 1").rows == [[1]]
    await_sessions(caller.box.name, "true", 1)


@pytest.mark.smoke
def test_the_secret_goes_to_the_api_alone_and_does_not_come_back(caller):
    API_REQUESTS.clear()
    tricks = (
        "X-Api-Key: mine",
        "X-HTTP-Method-Override: DELETE",
        "X-Original-URL: /private",
        "Range: bytes=0-3",
        "X_Api_Key: mine",
    )
    reply = caller.send("POST", "/http/api/open/a%20b?x=/../1", b"body", "X-Kept: yes", *tricks)
    assert (reply.status, reply.body) == (200, b"page body")
    (seen,) = API_REQUESTS
    assert (seen.method, seen.path, seen.headers.get_all("X-Api-Key")) == (
        "POST",
        "/v1/open/a%20b?x=/../1",
        [API_KEY],
    )
    assert set(seen.headers) == {
        "Host",
        "Accept",
        "Accept-Encoding",
        "Content-Length",
        "X-Api-Key",
        "X-Kept",
    }

    for target in (
        "/private",
        "/open/../private",
        "/open/%2e%2e/private",
        "/open/..%2fprivate",
        "/open/%252e%252e/x",
        "/open/..;/x",
        "//other.test/open/x",
        "/open/x?_method=DELETE",
    ):
        assert caller.send("GET", f"/http/api{target}").refusal == (403, "not_allowed"), target
    assert caller.send("GET", "/http/api@other.test/open/x").refusal == (403, "not_granted")
    assert caller.send("DELETE", "/http/api/open/x").refusal == (403, "not_allowed")
    assert caller.send("GET", "/http/api/open/away").headers["Location"] == "/private"
    assert [seen.path for seen in API_REQUESTS][1:] == ["/v1/open/away"]
    assert (
        caller.send("GET", "/http/api/open/near").headers["Location"]
        == "http://proxy.internal/http/api/open/page"
    )
    assert caller.send("HEAD", "/http/api/open/page").status == 200

    echo = caller.send("GET", "/http/api/open/echo")
    assert (
        echo.body.startswith(b"[redacted] [redacted] a2V5P") and echo.body.count(b"[redacted]") == 3
    )
    assert (echo.headers["X-Echo"], echo.headers["Set-Cookie"]) == ("[redacted]", None)


def test_a_reply_is_streamed(caller):
    Api.go_on.clear()
    with spawned(*caller.box.command(Caller.SCRIPT)) as process:
        process.stdin.write(caller.request("GET", "/http/api/open/stream"))
        process.stdin.close()
        read_until(process.stdout, b"data: first\n\n")
        Api.go_on.set()
        rest = process.stdout.read()
    assert b"[redacted]" in rest and API_KEY[:5].encode() not in rest


def test_tls_is_verified_and_an_upload_is_limited(served, configure, create):
    folder, port = served
    secret = ("Type=http", f"Credential={folder}/pass%word")
    define("unknown", *secret, f"URL=https://localhost:{port}")
    define("misnamed", *secret, f"URL=https://127.0.0.1:{port}", f"CAFile={folder}/certificate.pem")
    output("systemctl", "daemon-reload")
    configure("[Host]\nBrokerMaxRequest=1M\n")
    caller = Caller(create("--grant", "unknown misnamed api"))
    API_REQUESTS.clear()
    for source in ("unknown", "misnamed"):
        assert caller.send("GET", f"/http/{source}/page").refusal == (502, "source_unavailable")
    assert caller.send("POST", "/http/api/open/page", bytes(2**20 + 1)).refusal == (
        413,
        "too_large",
    )
    assert not API_REQUESTS
    body = os.urandom(2**20)
    assert caller.send("POST", "/http/api/open/page", body).body == b"page " + body


def files_with(text, folder):
    def holds(path):
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            end = 0
            # A disk image is nearly all holes, so only its data is searched.
            while True:
                try:
                    start = os.lseek(file.fileno(), end, os.SEEK_DATA)
                except OSError as error:
                    assert error.errno == errno.ENXIO
                    return False
                end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
                if data.find(text.encode(), start, end) >= 0:
                    return True

    return {
        path.name
        for path in folder.iterdir()
        if path.is_file() and path.stat().st_size and holds(path)
    }


def test_ordinary_clients_work_and_no_credential_enters_the_guest(create):
    marker = f"marker-{os.urandom(12).hex()}"
    box = create(
        "--image",
        "python",
        "--grant",
        "shop file api",
        "--env",
        f"MARKER={marker}",
    )
    assert box.value("""
import io, json, os, urllib.request, pandas, requests
token = os.environ['JOB_TOKEN']
open('marker', 'w').write(os.environ['MARKER'])
def query(source, sql, **more):
    body = json.dumps({'source': source, 'op': 'query', 'q': sql, **more}).encode()
    headers = {'Authorization': f'Bearer {token}'}
    request = urllib.request.Request('http://proxy.internal/invoke', body, headers)
    return urllib.request.urlopen(request)
odd = "SELECT *, E'a,\\"\\\\n' AS odd, 1.5 AS price FROM items ORDER BY id"
frame = pandas.read_csv(query('shop', odd, format='csv'))
lone = pandas.read_csv(query('file', 'VALUES (NULL), (1)', format='csv'))
echo = requests.get('http://proxy.internal/http/api/open/echo', headers={'x-api-key': token})
frame.values.tolist(), len(lone), echo.text[:10]
""") == ([[1, "nut", 'a,"\n', 1.5], [2, "bolt", 'a,"\n', 1.5]], 2, "[redacted]")

    saved = SNAPSHOTS / f"0/{box.snapshot()}.snapshot"
    memory = "memory.changes" if (saved / "memory.changes").exists() else "memory"
    assert files_with(marker, saved) >= {memory, "workspace.img"}
    for secret in (PASSWORD, API_KEY):
        assert files_with(secret[-25:-1], saved) == set()
        assert secret[-25:-1] not in output("journalctl", "-b", "-a", "-oexport", errors="replace")
    token_start = box.value("token")[:36]
    assert memory in files_with(token_start, saved)
    assert files_with(token_start, template_of(box)) == set()
