"""An image or a snapshot of the other architecture is refused with the reason."""

import json
from pathlib import Path

import pytest
from host import ARCHITECTURE, SNAPSHOTS, ending, output, sbxctl, sbxctl_json

OTHER = "arm64" if ARCHITECTURE == "amd64" else "amd64"
REFUSAL = f"it is for {OTHER}, and this host is {ARCHITECTURE}"


@pytest.mark.parametrize("options", [(), ("--disks-only",)])
def test_a_snapshot_of_the_other_architecture_is_refused_and_its_files_open(
    create, tmp_path, options
):
    box = create()
    box.output("echo kept >note")
    snapshot = box.snapshot(*options)
    path = SNAPSHOTS / f"0/{snapshot}.snapshot/snapshot.json"
    record = json.loads(path.read_text())
    assert record["machine"]["architecture"] == ARCHITECTURE
    record["machine"]["architecture"] = OTHER
    path.write_text(json.dumps(record))

    refused = sbxctl_json("run", "--from", snapshot, "--", "true")
    assert ending(refused) == ("failed", "incompatible", 125)
    assert REFUSAL in refused["message"]
    sbxctl("snapshot", "extract", snapshot, tmp_path / "files", check=True)
    assert (tmp_path / "files/note").read_text() == "kept\n"


def test_an_image_of_the_other_architecture_is_refused():
    images = Path("/var/lib/sbx/images")
    output("cp", "-a", (images / "base").resolve(), images / ".store/foreign")
    (images / "foreign").symlink_to(".store/foreign")
    try:
        path = images / "foreign/manifest.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"architecture": OTHER}))
        refused = sbxctl_json("run", "--image", "foreign", "--", "true")
    finally:
        output("sbxctl", "image", "remove", "foreign")
    assert ending(refused) == ("failed", "bad_image", 125)
    assert REFUSAL in refused["message"]
