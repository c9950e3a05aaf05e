"""Drives a headless Chromium over the pipe of its DevTools protocol."""

import itertools
import json
import os
import shutil
import subprocess
from contextlib import contextmanager, suppress

from host import TIMEOUT, read_until

PAGE_TIMEOUT_MS = TIMEOUT * 1000 // 2
# These keep it off the network. The tests' names lead to the loopback, and no other resolves.
FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-dev-shm-usage", "--remote-debugging-pipe", "--ignore-certificate-errors"),
    "--log-level=3",
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE *.localhost",
)


class Browser:
    def __init__(self, process):
        self.process = process
        self.ids = itertools.count(1)
        self.session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)

    def call(self, method, **params):
        request = {"id": next(self.ids), "method": method, "params": params} | self.session
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while True:
            message = json.loads(read_until(self.process.stdout, b"\0")[:-1])
            if message.get("id") == request["id"]:
                if "error" in message:
                    raise LookupError(message["error"])
                return message["result"]

    def value(self, expression):
        """Evaluates JavaScript in the page, and waits for a promise."""
        answer = self.call(
            "Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def await_true(self, expression):
        """Waits until the expression holds in the page, or in one that replaces it."""
        waiting = f"""new Promise((resolve, reject) => {{
            const check = () => ({expression}) && resolve();
            new MutationObserver(check).observe(document, {{childList: true, subtree: true}});
            const giveUp = () => reject(location.href + document.documentElement.outerHTML);
            setTimeout(giveUp, {PAGE_TIMEOUT_MS});
            check();
        }})"""
        for _ in range(100):
            # A navigation destroys the promise.
            with suppress(LookupError):
                return self.value(waiting)
        raise AssertionError(f"the page kept navigating before {expression}")

    def type_address(self, url):
        navigation = self.call("Page.navigate", url=url)
        assert "errorText" not in navigation, navigation


@contextmanager
def chromium(profile):
    # It refuses to start its own sandbox as root.
    flags = [*FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] * (os.geteuid() == 0))]
    # It reads commands from descriptor 3, and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", shutil.which("chromium")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, *flags], bufsize=0, **pipes) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()
