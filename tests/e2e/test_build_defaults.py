"""What Docker does for a container at its start, and so a build must do for a sandbox."""

import pytest
from building import built, make_tiny_root, remove_all_of, write_files
from host import output

DOCKERFILE = """\
FROM scratch
COPY root /
RUN echo built >/kept/file
VOLUME /kept /srv/new/data
"""


@pytest.mark.slow
@pytest.mark.vmm
@pytest.mark.image("builder")
def test_a_volume_is_a_folder(users, folder):
    write_files(folder, {"Dockerfile": DOCKERFILE})
    kept = make_tiny_root(folder / "root") / "kept"
    kept.mkdir()
    kept.chmod(0o775)
    try:
        built(folder, "app")
        script = "cat /kept/file; stat -c %a /kept /srv/new/data"
        said = output("sbxctl", "run", "--image", "app", "sh", "-c", script, user="alice")
        assert said.split() == ["built", "775", "755"]
    finally:
        remove_all_of("alice")
