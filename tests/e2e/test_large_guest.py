"""A guest with more memory than fits below the hole for devices, which is from 3G to 4G."""

import json
import os

import pytest
from host import MIB, Box, output, sbxctl_json
from pattern import vmm_saved_memory

pytestmark = pytest.mark.slow

GIB = 1024 * MIB
HOST_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
STRIDE = 256 << 10
# This holds memory that is all zeroes but for a stamp in each STRIDE, so that a save stays small.
# Each time that it is asked, it reports the physical addresses of the stamps that are still right.
HOLDER = r"""
my ($size, $stride) = @ARGV;
my @places = map { $_ * $stride } 0 .. $size / $stride - 1;
vec(my $memory, $size, 8) = 0;
substr($memory, $_, 16, pack("QQ", $_, ~$_)) for @places;
my $base = unpack("Q", pack("p", $memory));
open(my $pagemap, "<", "/proc/self/pagemap") or die;
sub physical {
    sysseek($pagemap, (($base + shift) >> 12) * 8, 0) && sysread($pagemap, my $entry, 8) or die;
    return (unpack("Q", $entry) & (1 << 55) - 1) << 12;
}
while (1) {
    open(my $report, ">", "/tmp/report") or die;
    my @intact = grep { substr($memory, $_, 16) eq pack("QQ", $_, ~$_) } @places;
    print $report "[", join(",", map { physical($_) } @intact), "]";
    close($report);
    open(my $request, "<", "/tmp/again") or die;
}
"""


def hold(box, size):
    box.output("mkfifo /tmp/report /tmp/again; cat >/tmp/holder", "--user", "root", input=HOLDER)
    box.output(f"perl /tmp/holder {size} {STRIDE} &>/dev/null &", "--user", "root")
    addresses = json.loads(box.output("cat /tmp/report", "--user", "root"))
    assert len(addresses) == size // STRIDE
    return addresses


def check_stamps(box, addresses):
    intact = json.loads(box.output(": >/tmp/again; cat /tmp/report", "--user", "root"))
    assert len(intact) == len(addresses)
    assert max(intact) > 4 * GIB


@pytest.mark.skipif(HOST_MEMORY < 16 * GIB, reason="the host has too little memory")
def test_a_guest_of_8g_is_saved_and_restored(create, folder, configure):
    configure("[Host]\nMemoryOvercommit=2\n")
    box = create("--memory", "8G", "--vcpus", "4", "--disk", "16M")
    addresses = hold(box, 6 * GIB)
    # The stamps are on both sides of the hole, and of the offsets 4G and 6G in the saved memory.
    assert {address // GIB for address in addresses} >= {4, 5, 6, 7, 8}
    assert min(addresses) < 3 * GIB
    on_each_cpu = "for cpu in 0 1 2 3; do taskset -c $cpu echo $cpu; done"
    assert box.output(on_each_cpu).split() == ["0", "1", "2", "3"]

    output("sbxctl", "pause", box.name)
    output("sbxctl", "resume", box.name)
    check_stamps(box, addresses)
    assert box.output(on_each_cpu).split() == ["0", "1", "2", "3"]

    (clone,) = box.fork()
    check_stamps(box, addresses)
    output("sbxctl", "stop", box.name)
    check_stamps(clone, addresses)

    key = ("--key-file", folder / "key")
    output("sbxctl", "snapshot", "export", *key, clone.snapshot(), folder / "bundle")
    output("sbxctl", "stop", clone.name)
    output("sbxctl", "snapshot", "import", *key, folder / "bundle", "moved")
    check_stamps(Box(sbxctl_json("create", "--from", "moved")["name"]), addresses)


@pytest.mark.vm_host
def test_memory_above_the_hole_is_saved_on_kvm(create, drop_in):
    """The VM host has only 4G, so this is about the largest guest that it can run."""
    drop_in("microvm.slice", "[Slice]\nMemoryMax=infinity\n")
    box = create("--cold", "--memory", "3400M", "--disk", "16M")
    addresses = hold(box, 384 * MIB)
    assert min(addresses) < 3 * GIB
    assert max(addresses) > 4 * GIB

    # The first save is a whole image, and the second is changes to that.
    for _ in range(2):
        output("sbxctl", "pause", box.name)
        output("sbxctl", "resume", box.name)
        check_stamps(box, addresses)
    assert not vmm_saved_memory(box)
