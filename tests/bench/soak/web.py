"""A web server for a guest, which serves any file by its path, and its client."""

import http.client
from contextlib import closing

from .job import REQUEST_SECONDS, Violation
from .story import Refused

PORT = 3000
# The base image has Perl and no Python. A second start finds the port taken, and does nothing.
START_SERVER = rf"""perl -MIO::Socket::INET -e '
$listener = IO::Socket::INET->new(LocalAddr => "127.0.0.1:{PORT}", Listen => 64) or exit;
exit if fork;
$SIG{{CHLD}} = $SIG{{PIPE}} = "IGNORE";
while (1) {{
    my $peer = $listener->accept or next;
    next if fork;
    my ($path) = <$peer> =~ /^GET (\S+)/ or exit;
    while (<$peer>) {{ last if /^\r$/ }}
    open my $file, "<", $path;
    local $/;
    my $data = <$file>;
    print $peer "HTTP/1.1 200 OK\r\nContent-Length: ", length $data, "\r\n\r\n", $data;
    exit;
}}' </dev/null >/dev/null 2>&1"""


def get(port, path, headers=None):
    """Returns the reply and its body."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=REQUEST_SECONDS)
    with closing(connection):
        connection.request("GET", path, headers=headers or {})
        reply = connection.getresponse()
        return reply, reply.read()


def get_from_tunnel(port, path):
    """A stream that is cut short must be reset, and not closed."""
    try:
        return get(port, path)[1]
    except (http.client.IncompleteRead, http.client.RemoteDisconnected) as error:
        raise Violation(f"part of a stream passed for all of it: {error!r}") from None
    except ConnectionError as error:
        raise Refused(None, repr(error)) from None
