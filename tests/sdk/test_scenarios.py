"""Runs the same scenarios through each SDK. Their steps and assertions are in scenarios/."""

import pytest
import sbx
from proxy import proxy


@pytest.fixture(scope="module")
def python(shared):
    client = sbx.Client(api_key=shared["SBX_API_KEY"])
    with client, client.create_sandbox(image="python") as box:
        yield shared | {"SANDBOX": box.id}


@pytest.mark.parametrize(
    "scenario", ["statuses", "refusals", "files", "terminal", "interrupt", "restart", "secrets"]
)
def test_over_the_socket(play, shared, scenario):
    play(scenario, **shared)


@pytest.mark.parametrize("scenario", ["shells", "processes"])
def test_shells_and_processes(play, shared, scenario):
    play(scenario, **shared)


def test_files_and_folders(play, shared):
    play("folders", **shared)


def test_short_waits_for_events_in_go_let_a_sandbox_sleep(installed, shared):
    installed.player("go")("short_waits", **shared)


@pytest.mark.parametrize("scenario", ["evals", "contexts"])
def test_eval(play, python, scenario):
    play(scenario, **python)


def test_no_byte_is_lost_or_repeated_on_a_bad_link(play, shared):
    with proxy(is_lossy=True) as link:
        play("large", **shared, SBX_API_URL=link.url)
    assert link.counts["lost"] >= 4 and link.counts["cut"] >= 9


@pytest.mark.slow
@pytest.mark.parametrize("client", ["python-current-httpx", "python-async-debian-httpx"])
def test_both_python_clients_work_with_the_other_version_of_httpx(installed, shared, client):
    with proxy(is_lossy=True) as link:
        installed.player(client)("large", **shared, SBX_API_URL=link.url)
    installed.player(client)("restart", **shared)


@pytest.mark.parametrize("scenario", ["lifecycle", "tasks"])
def test_nothing_is_made_twice_when_every_first_reply_is_lost(play, new_key, scenario):
    with proxy(is_lossy=True) as link:
        play(scenario, SBX_API_KEY=new_key(), SBX_API_URL=link.url)
    assert link.counts["lost"] >= 10


def test_a_volume_and_a_task_from_a_snapshot(play, new_key):
    play("volumes", SBX_API_KEY=new_key())


def test_the_disks_alone_are_saved(play, new_key):
    play("saved_disks", SBX_API_KEY=new_key())


def test_a_sandbox_sleeps_and_a_file_call_wakes_it(play, new_key):
    play("sleeper", SBX_API_KEY=new_key())


def test_an_alias_is_new_to_its_maker_even_if_the_first_reply_is_lost(play, new_key):
    with proxy(is_lossy=True) as link:
        play("aliases", SBX_API_KEY=new_key(), SBX_API_URL=link.url)
    assert link.counts["lost"] >= 2


def test_a_later_server_is_understood(play, shared):
    rewrites = {b'"timed_out"': b'"melted"', b'"no_sandbox"': b'"mislaid"'}
    with proxy(rewrites=rewrites) as link:
        play("novelties", **shared, SBX_API_URL=link.url)


def test_one_connection_serves_many_runs(play, shared):
    with proxy() as link:
        play("hello", **shared, SBX_API_URL=link.url)
    assert link.counts["connections"] == 1


def test_a_rate_limit_is_waited_out(play, new_key):
    play("rate_limit", SBX_API_KEY=new_key("--max-rate", "2"))


def test_tcp(play, shared, api):
    play("hello", **shared, SBX_API_URL=api.tcp)
