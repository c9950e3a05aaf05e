"""A process in a guest that holds memory with a pattern, and the host's model of it."""

import copy

from host import events

PAGE = 4096
# Each page repeats its number and its version, or is all zeroes for version 0. The holder is sent
# lines of "FIRST COUNT STEP VERSION". After an empty message it reports each page's version, as the
# content of the page shows it, or "torn".
HOLDER = r"""
my $pages = shift;
vec(my $memory, $pages * 4096, 8) = 0;
sub page { $_[1] ? pack("QQ", @_) x 256 : "\0" x 4096 }
sub version_of {
    my $version = unpack("Q", substr($memory, $_[0] * 4096 + 8, 8));
    return substr($memory, $_[0] * 4096, 4096) eq page($_[0], $version) ? $version : "torn";
}
while (1) {
    open(my $requests, "<", "/tmp/pattern.in") or die;
    my @requests = <$requests>;
    close($requests);
    for (@requests) {
        my ($first, $count, $step, $version) = split;
        for my $page (map { $first + $_ * $step } 0 .. $count - 1) {
            substr($memory, $page * 4096, 4096, page($page, $version));
        }
    }
    open(my $report, ">", "/tmp/pattern.out") or die;
    print $report join(" ", map { version_of($_) } 0 .. $pages - 1) unless @requests;
    close($report);
}
"""
ASK = "cat >/tmp/pattern.in; cat /tmp/pattern.out"


def vmm_saved_memory(box):
    """Whether a save of this sandbox has fallen back on the VMM's slow way."""
    return any("The VMM saves all" in record["MESSAGE"] for record in events(box.name, "warning"))


class Pattern:
    def __init__(self, box, size):
        self.box = box
        self.versions = [0] * (size // PAGE)
        self.last_version = 0
        box.output("mkfifo /tmp/pattern.in /tmp/pattern.out; cat >/tmp/pattern.pl", input=HOLDER)
        box.output(f"perl /tmp/pattern.pl {len(self.versions)} &>/dev/null &")

    def in_clone(self, box):
        """Returns the pattern that a clone of this moment must have."""
        clone = copy.copy(self)
        clone.box, clone.versions = box, list(self.versions)
        return clone

    def write(self, *ranges, zeroes=False):
        """Changes the pages of each range."""
        self.last_version += 1
        version = 0 if zeroes else self.last_version
        lines = ""
        for pages in ranges:
            lines += f"{pages.start} {len(pages)} {pages.step} {version}\n"
            for page in pages:
                self.versions[page] = version
        self.box.output(ASK, input=lines)

    def wrong_pages(self):
        found = self.box.output(ASK).split()
        assert len(found) == len(self.versions)
        return [page for page, version in enumerate(self.versions) if found[page] != str(version)]
