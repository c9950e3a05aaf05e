"""Preview URLs through each SDK, and in a real browser."""

import json

import pytest
import sbx
from browser import chromium
from visitor import START_SERVER, raw, with_tls

LIVE = "document.title.endsWith('live')"


@pytest.fixture(scope="module")
def site(new_key):
    client = sbx.Client(api_key=new_key("--public-ports"))
    with client, client.create_sandbox(image="python") as box:
        box.run(["bash", "-c", START_SERVER]).check()
        yield box


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as started:
        yield started


def test_each_sdk_makes_lists_and_deletes_previews(play, shared):
    play("previews", **shared)


def open_link(browser, preview):
    browser.type_address(preview["url"])
    browser.await_true(f"location.origin == '{preview['origin']}' && {LIVE}")


def test_a_page_reloads_over_a_websocket(site, browser):
    preview = site.preview(3000)
    open_link(browser, preview)
    assert browser.value("location.href") == preview["origin"] + "/"
    assert browser.value("document.title") == "version 1, live"
    assert browser.value("document.cookie + document.referrer") == ""

    change = "import urllib.request; urllib.request.urlopen('http://127.0.0.1:3000/change')"
    site.run(["python3", "-c", change]).check()
    browser.await_true("document.title == 'version 2, live'")
    seen = browser.value("fetch('/seen').then(reply => reply.text())")
    assert "GET /reloads" in seen and preview["token"] not in seen

    register = "navigator.serviceWorker.register('/worker').then(() => 'yes', () => 'no')"
    assert browser.value(register) == "no"
    public = site.preview(3001, public=True)
    open_link(browser, public)
    assert browser.value(register) == "yes"

    # The link also works in a frame of another site, as the page of a coding agent would have it.
    framed = site.preview(3000)
    page = (
        b"HTTP/1.0 200 OK\nContent-Type: text/html\n\n<script>top.postMessage('in', '*')</script>"
    )
    link = f"{framed['origin']}{raw(page)}&sbx_token={framed['token']}"
    embed = f"""new Promise(resolve => {{
        onmessage = event => resolve(event.origin);
        document.body.append(Object.assign(document.createElement('iframe'), {{src: '{link}'}}));
    }})"""
    assert browser.value(embed) == framed["origin"]
    site.delete_preview(public["id"])


def test_a_page_cannot_use_its_neighbours_cookie(site, browser):
    # Unlike those of localhost, the previews of this domain are one site.
    with with_tls("preview.test"):
        victim, hostile = site.preview(3000), site.preview(3001)
        open_link(browser, victim)
        open_link(browser, hostile)

        planting = b"HTTP/1.0 200 OK\nSet-Cookie: planted=1; Domain=preview.test; Path=/\n\n"
        attacks = f"""Promise.allSettled([
            fetch({json.dumps(raw(planting))}),
            fetch('{victim["origin"]}/echo?attack', {{credentials: 'include', mode: 'no-cors'}}),
            fetch('{victim["origin"]}/echo?attack', {{credentials: 'include', mode: 'no-cors',
                method: 'POST', referrerPolicy: 'no-referrer'}}),
            new Promise(resolve => Object.assign(
                new WebSocket('{victim["origin"].replace("http", "ws")}/mirror?attack'),
                {{onopen: resolve, onerror: resolve}})),
        ]).then(() => document.cookie)"""
        assert browser.value(attacks) == "planted=1"

        # This page is shown only for a valid cookie, so the browser did send it to the neighbour.
        browser.value(f"location = '{victim['origin']}/echo?confirmed'")
        browser.await_true("document.body?.innerText.includes('Another page sent you')")
        browser.value("document.links[0].click()")
        browser.await_true("document.body?.innerText.includes('GET /echo?confirmed')")
        assert "planted" not in browser.value("document.body.innerText")
        assert "?attack" not in browser.value("fetch('/seen').then(reply => reply.text())")

        # A whole link needs no confirmation, wherever it is clicked.
        browser.value(f"location = '{hostile['url']}'")
        browser.await_true(f"location.href == '{hostile['origin']}/' && {LIVE}")
        assert "sbxp_" not in browser.value(
            "document.referrer + navigation.entries().map(e => e.url)"
        )
