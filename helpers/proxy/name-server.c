/* The guest's name server, over UDP and TCP. It answers for a name that is not allowed by itself, so no other
 * server hears of that name. Allowed names go to the resolver. */
#include "name-server.h"

#include <arpa/nameser.h>
#include <sys/socket.h>

#include "lookup.h"
#include "proxy-report.h"
#include "resolved-names.h"

#define STREAMS_MAX 16
/* Over TCP, each message follows its length. */
#define LENGTH_SIZE 2

#define LOOKUPS_EACH_SECOND 200
/* Lookups do not pass the job's rate limiter, so they are limited here, to a twentieth of its bandwidth. */
#define BANDWIDTH_FRACTION 20
#define PACKET_OVERHEAD 64

/* A TCP connection from the guest. A new one replaces the oldest. */
typedef struct NameStream {
    uint64_t serial; /* This is 0 once it is closed. */
    sd_event_source *source;
    uint8_t bytes[LENGTH_SIZE + DNS_QUERY_MAX];
    size_t size;
} NameStream;

static struct {
    const NetworkPlan *plan;
    int datagrams, resolver, steering;
    NameStream streams[STREAMS_MAX];
    uint64_t last_serial;
    /* Each lookup costs some time. This is when the lookups so far will have been paid for. */
    usec_t paid_until;
} server;

static void close_stream(NameStream *stream) {
    stream->source = sd_event_source_disable_unref(stream->source);
    stream->serial = 0;
}

static bool send_on_stream(const NameStream *stream, const uint8_t *reply, size_t size) {
    int fd = sd_event_source_get_io_fd(stream->source);
    uint16_t length = htons((uint16_t)size);

    if (send(fd, &length, LENGTH_SIZE, MSG_MORE) != LENGTH_SIZE)
        return false;
    return send(fd, reply, size, 0) == (ssize_t)size;
}

/* Sends the first `size` bytes of lookup->reply to whoever asked. */
static void send_reply(const Lookup *lookup, size_t size) {
    if (lookup->stream == 0) {
        (void)sendto(server.datagrams, lookup->reply, size, 0, (const struct sockaddr *)&lookup->client,
                     sizeof lookup->client);
        return;
    }
    NameStream *stream = &server.streams[lookup->stream % STREAMS_MAX];
    if (stream->serial != lookup->stream)
        return;
    if (!send_on_stream(stream, lookup->reply, size))
        close_stream(stream);
}

static void send_code(Lookup *lookup, int code) {
    size_t size = dns_reply(&lookup->question, code, NULL, 0, lookup->reply);
    send_reply(lookup, size);
}

/* Returns false if the job has used up its rate of lookups, or the resolver is behind. */
static bool pass_to_resolver(Lookup *lookup) {
    usec_t current = now(CLOCK_MONOTONIC);

    if (server.paid_until >= current + SECOND)
        return false;
    lookup->reply_size = 0;
    if (send(server.resolver, lookup, LOOKUP_SIZE(lookup), MSG_DONTWAIT) < 0)
        return false;

    uint64_t bytes = lookup->question.size + PACKET_OVERHEAD;
    usec_t cost = bytes * BANDWIDTH_FRACTION * SECOND / server.plan->bandwidth;
    server.paid_until = MAX(server.paid_until, current) + MAX(cost, SECOND / LOOKUPS_EACH_SECOND);
    return true;
}

/* Only a refused address is reported. Programs ask for other types as well, and do without them. */
static void report_refused_name(const Question *question) {
    bool is_denied = policy_denies_name(&server.plan->policy, question->name, 0);

    if (question->type == ns_t_a)
        proxy_report_refusal(is_denied ? REFUSAL_DENIED : REFUSAL_UNLISTED, question->name, 0, 0);
}

static void handle_query(Lookup *lookup, const uint8_t *bytes, size_t size) {
    int code = dns_parse_query(bytes, size, &lookup->question);
    if (code < 0)
        return;
    if (code != ns_r_noerror) {
        send_code(lookup, code);
        return;
    }

    code = lookup_judge(&server.plan->policy, &lookup->question);
    if (code == ns_r_nxdomain)
        report_refused_name(&lookup->question);
    if (code != -EAGAIN) {
        send_code(lookup, code);
        return;
    }

    if (pass_to_resolver(lookup))
        return;
    /* A datagram is dropped instead, because its sender then tries again. It would take a failure as final.
     */
    if (lookup->stream > 0)
        send_code(lookup, ns_r_servfail);
}

/* Has the job's filter send the guest's connections to that address to the relay; see NETWORK_STEER_PORT. */
static void steer(uint32_t address) {
    struct sockaddr_in to = socket_address(address, NETWORK_STEER_PORT);
    (void)sendto(server.steering, "", 0, 0, (struct sockaddr *)&to, sizeof to);
}

/* Gives the guest only the addresses that it may reach. */
static void answer_with_addresses(Lookup *lookup) {
    size_t kept = 0;

    for (size_t i = 0; i < lookup->count; i++) {
        uint32_t address = lookup->addresses[i];
        if (!policy_admits_answer(&server.plan->policy, address))
            continue;
        steer(address);
        resolved_names_add(lookup->question.name, address);
        lookup->addresses[kept++] = address;
    }
    if (kept == 0 && lookup->count > 0) {
        uint32_t first = lookup->addresses[0];
        bool is_denied = policy_denies_address(&server.plan->policy, first, 0);
        proxy_report_refusal(is_denied ? REFUSAL_DENIED : REFUSAL_BLOCKED_ANSWER, lookup->question.name,
                             first, 0);
        lookup->code = ns_r_nxdomain;
    }
    size_t size = dns_reply(&lookup->question, lookup->code, lookup->addresses, kept, lookup->reply);
    send_reply(lookup, size);
}

static void answer_with_records(Lookup *lookup) {
    size_t most = lookup->stream > 0 ? DNS_REPLY_MAX : DNS_DATAGRAM_MAX;
    size_t size = dns_adopt_reply(&lookup->question, lookup->reply, lookup->reply_size, most);
    send_reply(lookup, size);
}

static bool is_well_formed(const Lookup *lookup, ssize_t size) {
    if (size < (ssize_t)LOOKUP_HEADER_SIZE || (size_t)size != LOOKUP_SIZE(lookup))
        return false;
    if (lookup->count > DNS_ADDRESSES_MAX)
        return false;
    return lookup->question.size >= DNS_HEADER_SIZE && lookup->question.size <= sizeof lookup->question.start;
}

static int on_answer(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    static Lookup lookup;

    ssize_t size = recv(fd, &lookup, sizeof lookup, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return 0;
    /* The resolver has gone, or a name server's reply has taken it over. */
    if (!is_well_formed(&lookup, size))
        return sd_event_exit(sd_event_source_get_event(source), EXIT_FAILURE);

    lookup.question.name[HOST_NAME_SIZE - 1] = '\0';
    /* An update may have taken the name away while it was being looked up. */
    int code = lookup_judge(&server.plan->policy, &lookup.question);
    if (code != -EAGAIN)
        send_code(&lookup, code);
    else if (lookup.reply_size == 0)
        answer_with_addresses(&lookup);
    else
        answer_with_records(&lookup);
    return 0;
}

static int on_datagram(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    static Lookup lookup;
    uint8_t bytes[DNS_QUERY_MAX];
    socklen_t length = sizeof lookup.client;

    ssize_t size = recvfrom(fd, bytes, sizeof bytes, 0, (struct sockaddr *)&lookup.client, &length);
    if (size > 0)
        handle_query(&lookup, bytes, (size_t)size);
    return 0;
}

/* Returns how many bytes the stream needs in all: first the length alone, and then the message with it. */
static size_t wanted_size(const NameStream *stream) {
    if (stream->size < LENGTH_SIZE)
        return LENGTH_SIZE;
    return LENGTH_SIZE + (size_t)(stream->bytes[0] << 8 | stream->bytes[1]);
}

static int on_stream(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    static Lookup lookup;
    NameStream *stream = userdata;
    size_t wanted = wanted_size(stream);

    if (wanted > sizeof stream->bytes) {
        close_stream(stream);
        return 0;
    }
    ssize_t n = read(fd, stream->bytes + stream->size, wanted - stream->size);
    if (n < 0 && errno == EAGAIN)
        return 0;
    if (n <= 0) {
        close_stream(stream);
        return 0;
    }
    stream->size += (size_t)n;
    if (stream->size < wanted || wanted == LENGTH_SIZE)
        return 0;

    stream->size = 0;
    lookup.stream = stream->serial;
    handle_query(&lookup, stream->bytes + LENGTH_SIZE, wanted - LENGTH_SIZE);
    return 0;
}

static int on_connection(sd_event_source *source, int listener, uint32_t events, void *userdata) {
    auto_close int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return 0;

    server.last_serial++;
    NameStream *stream = &server.streams[server.last_serial % STREAMS_MAX];
    close_stream(stream);
    if (sd_event_add_io(sd_event_source_get_event(source), &stream->source, fd, EPOLLIN, on_stream, stream) <
        0)
        return 0;
    (void)sd_event_source_set_io_fd_own(stream->source, true);
    (void)take_fd(&fd);
    stream->serial = server.last_serial;
    stream->size = 0;
    return 0;
}

int name_server_start(sd_event *loop, const NetworkPlan *plan, const ProxySockets *sockets) {
    server.plan = plan;
    server.datagrams = sockets->dns_datagrams;
    server.resolver = sockets->resolver;
    server.steering = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (server.steering < 0)
        return -errno;

    int r = sd_event_add_io(loop, NULL, sockets->dns_datagrams, EPOLLIN, on_datagram, NULL);
    if (r < 0)
        return r;
    r = sd_event_add_io(loop, NULL, sockets->dns_streams, EPOLLIN, on_connection, NULL);
    if (r < 0)
        return r;
    return sd_event_add_io(loop, NULL, sockets->resolver, EPOLLIN, on_answer, NULL);
}
