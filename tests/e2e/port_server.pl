# A TCP server for a guest. It is in Perl because the base image has no Python.
#
# The arguments are ADDRESS/PORT. The first line of a connection says what to do with it.
use strict;
use IO::Select;
use IO::Socket::IP;
use Socket;

sub copy {
    my ($from, $to) = @_;
    my ($total, $count) = (0, 0);
    while ($count = sysread $from, my $block, 65536) {
        $total += $count;
        print $to $block if $to;
    }
    return defined $count ? $total : "reset";
}

sub note {
    my ($path, $text) = @_;
    open my $file, ">", $path or die;
    print $file $text;
}

sub serve {
    my ($peer) = @_;
    my $line = "";
    while ($line !~ /\n/) {
        sysread $peer, $line, 1, length $line or return;
    }
    my ($action, $argument) = split " ", $line;

    if ($action eq "echo") {
        copy($peer, $peer);
    } elsif ($action eq "address") {
        print $peer $peer->sockhost;
    } elsif ($action eq "count") {
        print $peer copy($peer);
    } elsif ($action eq "send") {
        my $block = "x" x 65536;
        print $peer $block or return for 1 .. $argument / 65536;
    } elsif ($action eq "end-first") {
        print $peer "bye";
        shutdown $peer, SHUT_WR;
        note($argument, copy($peer));
    } elsif ($action eq "note") {
        print $peer "ok";
        note($argument, copy($peer));
    } elsif ($action eq "reset") {
        print $peer "half";
        sysread $peer, my $go, 1;
        setsockopt $peer, SOL_SOCKET, SO_LINGER, pack("ii", 1, 0);
    } elsif ($action eq "stall") {
        print $peer "ok";
        sleep;
    }
}

my $listeners = IO::Select->new;
for (@ARGV) {
    my ($address, $port) = split "/";
    my $listener = IO::Socket::IP->new(LocalHost => $address, LocalPort => $port, Listen => 512, ReuseAddr => 1);
    $listeners->add($listener or die $@);
}
exit if fork;
$SIG{CHLD} = $SIG{PIPE} = "IGNORE";
while (1) {
    for my $listener ($listeners->can_read) {
        my $peer = $listener->accept or next;
        next if fork;
        serve($peer);
        exit;
    }
}
