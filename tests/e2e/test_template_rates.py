"""Sandboxes with different rate limits share a template, and each is held to its own limits."""

import pytest
from host import template_of
from test_vmm_disk import seconds_to_write

pytestmark = pytest.mark.vmm


@pytest.mark.parametrize(
    ("option", "transfer"),
    [
        ("--disk-bandwidth=1M", "bs=256k count=20"),
        pytest.param("--disk-iops=20", "bs=4k count=100", marks=pytest.mark.slow),
    ],
)
def test_a_clone_of_the_usual_template_gets_its_own_disk_limit(create, option, transfer):
    capped, usual = create(option), create()
    assert template_of(capped) == template_of(usual)
    # The transfer takes five seconds at the cap, less a burst of up to two.
    seconds = seconds_to_write(capped, transfer)
    assert seconds > 2.8
    # The control shows that the time is the cap's, and that the cap did not stay in the template.
    assert any(seconds_to_write(usual, transfer) < seconds / 2 for _ in range(10))


@pytest.mark.slow
def test_a_clone_gets_its_own_network_limit(create, world):
    size, cap = 1 << 20, 250_000
    network = ("--allow", "good.test:7002")
    capped, usual = create(*network, "--network-bandwidth", "2M"), create(*network)
    assert template_of(capped) == template_of(usual)

    def seconds_to_fetch(box):
        answer = box.exec(f"exec 3<>/dev/tcp/good.test/7002; echo {size} >&3; wc -c <&3")
        assert answer["stdout"] == f"{size}\n"
        return answer["duration_usec"] / 1e6

    seconds = seconds_to_fetch(capped)
    assert seconds > (size - cap) / cap
    assert any(seconds_to_fetch(usual) < seconds * 0.75 for _ in range(10))
