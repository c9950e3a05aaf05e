"""What a key has started outlives the key, and stays within the key's limits."""

from caller import Api
from host import SNAPSHOTS, await_event, output


def test_revoking_a_tenants_last_key_does_not_lift_its_quota():
    api = Api.with_key("--max-storage", "1M")
    box = api.sandbox(memory_mib=128, disk_mib=16, on_ttl="pause")
    try:
        output("sbxctl", "key", "revoke", api.key["id"])
        output("sbxctl", "update", "--ttl", "0", box.name)
        assert "the key's limit" in await_event(box.name, "sleep_failed")["MESSAGE"]
        assert list(SNAPSHOTS.glob(f"*/{box.name}.paused")) == []
    finally:
        output("sbxctl", "key", "revoke", "--stop", api.key["id"])
