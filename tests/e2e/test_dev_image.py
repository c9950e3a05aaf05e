"""The image `dev`: its tools, its sudo, and an apt that reaches Debian's archive under --allow."""

import pytest
from package_servers import publish_debian_package

pytestmark = pytest.mark.image("dev")

PROJECT = r"""
    set -e
    git init -q
    printf '#include <stdio.h>\nint main(void) { puts("{\\"answer\\": 41}"); }\n' >answer.c
    git add answer.c && git commit -qm first
    sed -i s/41/42/ answer.c && git diff >fix && git checkout -q answer.c && patch -sp1 <fix
    make -s answer && ./answer | jq .answer
    zip -q source.zip answer.c && unzip -p source.zip | rg --count puts
    echo 'def test_sum(): assert 1 + 1 == 2' >test_sum.py && pytest -q >&2
    node --print '6 * 7' && npm config get prefix
    git status --short --untracked-files=no
"""


def test_a_project_is_patched_compiled_and_tested(create):
    box = create("--cold", "--image", "dev")
    assert box.output(PROJECT).splitlines() == ["42", "1", "42", "/home/user/.local", " M answer.c"]
    assert box.output("date +%z", "--env", "TZ=Asia/Tokyo") == "+0900\n"


def test_the_user_installs_a_package_with_sudo_and_apt(create, world, folder):
    publish_debian_package(world, folder)
    box = create("--cold", "--image", "dev", "--allow", "@debian", "--env", "KEPT=yes")
    as_root = "id -u; sudo sh -c 'id -u; echo $HOME $KEPT' 2>&1"
    assert box.output(as_root).splitlines() == ["1000", "0", "/root yes"]

    # The image trusts only Debian's keys, with which the lab cannot sign.
    assert "is not signed" in box.output("! sudo apt-get update 2>&1")
    install = """
        sudo apt-get update --allow-insecure-repositories >&2 &&
        sudo apt-get install --yes --allow-unauthenticated greeter >&2 && greeter
    """
    assert box.output(install) == "greetings\n"
    assert {seen["host"] for seen in world.seen() if "host" in seen} == {"deb.debian.org"}
    # Nothing is left of the sources and options that the image was built with.
    assert box.output("cd /etc/apt; ls sources.list* | grep -v :; ! grep -ril proxy .") == (
        "debian.sources\n"
    )
