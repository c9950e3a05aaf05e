"""A snapshot's clone and a signed URL get no more than their own key and rules allow."""

from urllib.parse import urlencode

import pytest
import world
from e2b_front import request
from envd import Envd
from host import output

ADDRESSES = (world.SHARED, world.OTHER)
SAME_TENANT = ("--tenant", "e2b-inherited")


def reached(sandbox):
    tries = [
        f"timeout 60 bash -c ': </dev/tcp/{address}/{world.ECHO}' 2>/dev/null && echo {address}"
        for address in ADDRESSES
    ]
    return tuple(Envd(sandbox).output("; ".join([*tries, "true"])).split())


@pytest.mark.slow
def test_a_clone_has_its_own_network_rules_and_not_the_snapshots(new_e2b_account):
    account = new_e2b_account(*SAME_TENANT, "--allow", "198.51.100.0/24")
    offline = new_e2b_account(*SAME_TENANT)

    with world.built(), account.sandbox("python") as parent:
        path = f"/sandboxes/{parent['sandboxID']}"
        snapshot = account.expect(201, "POST", f"{path}/snapshots")["snapshotID"]
        for creator, members, expected in (
            (account, {}, ADDRESSES),
            (account, {"allow_internet_access": False}, ()),
            (account, {"network": {"denyOut": [world.SHARED]}}, (world.OTHER,)),
            (offline, {}, ()),
        ):
            with creator.sandbox(snapshot, **members) as clone:
                assert reached(clone) == expected, members


def test_a_signed_url_ends_with_its_key(new_e2b_account):
    account, colleague = new_e2b_account(*SAME_TENANT), new_e2b_account(*SAME_TENANT)

    def status(sandbox):
        query = Envd(sandbox).signed("/etc/passwd", "read")
        return request("GET", f"/files?{urlencode(query)}").status

    with account.sandbox("python") as own:
        shared = colleague.expect(200, "POST", f"/sandboxes/{own['sandboxID']}/connect")
        assert (status(own), status(shared)) == (200, 200)
        output("sbxctl", "key", "revoke", colleague.key_id)
        assert (status(own), status(shared)) == (200, 401)
