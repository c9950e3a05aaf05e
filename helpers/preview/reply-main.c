/* sbx-preview-reply parses one reply of one guest. reply-protocol.h says how it is run.
 *
 * It is a program of its own, so its memory has never held the TLS key, a token or another guest's bytes. Its
 * filter lets it open nothing, connect to nothing and signal nobody. */
#include "guest-reply.h"
#include "outcome.h"
#include "packet.h"
#include "syscall-filter.h"
#include "text.h"

#define ALLOWED_CALLS "brk exit_group madvise mmap mremap munmap read sendmsg"
/* What is read at once fits in one packet, with the framing of a chunk. */
#define READ_SIZE (REPLY_PACKET_MAX - KIB)

static int send_packet(ReplyPacket type, void *bytes, size_t size) {
    uint8_t first = (uint8_t)type;
    struct iovec parts[] = {{&first, 1}, {bytes, size}};

    return packet_send(STDOUT_FILENO, parts, COUNT_OF(parts), -1);
}

static int send_bytes(Buffer *out) {
    while (buffer_size(out) > 0) {
        size_t size = MIN(buffer_size(out), REPLY_PACKET_MAX - 1);
        int r = send_packet(PACKET_BYTES, buffer_data(out), size);
        if (r < 0)
            return r;
        buffer_consume(out, size);
    }
    return 0;
}

static int read_and_pass(GuestReply *reply, Buffer *in, Buffer *out) {
    int r = buffer_reserve(in, READ_SIZE);
    if (r < 0)
        return r;
    ssize_t n = read(STDIN_FILENO, in->memory + in->end, READ_SIZE);
    if (n > 0) {
        in->end += (size_t)n;
        return guest_reply_pass(reply, in, out);
    }
    r = send_packet(PACKET_INPUT_ENDED, NULL, 0);
    if (r < 0)
        return r;
    return guest_reply_end_input(reply, out);
}

/* Returns the type of the last packet. */
static ReplyPacket relay_reply(GuestReply *reply) {
    ON_EXIT(buffer_done) Buffer in = {0};
    ON_EXIT(buffer_done) Buffer out = {0};

    while (!guest_reply_has_ended(reply)) {
        bool was_upgraded = reply->is_upgraded;

        int r = read_and_pass(reply, &in, &out);
        if (r < 0)
            return r == -ECONNRESET ? PACKET_CUT_SHORT : PACKET_MALFORMED;
        if (reply->is_upgraded && !was_upgraded)
            r = send_packet(PACKET_UPGRADED, NULL, 0);
        if (r < 0 || send_bytes(&out) < 0)
            return PACKET_CUT_SHORT;
    }
    return reply->keeps_alive ? PACKET_END_KEEP_ALIVE : PACKET_END_CLOSE;
}

int main(int argc, char **argv) {
    static GuestReply reply;
    uint64_t terms;

    if (argc != 2 || !text_to_number(argv[1], &terms) || geteuid() == 0) {
        say("this is run by sbx-preview; see sbx-preview(8)");
        return EXIT_SBX_FAILED;
    }
    if (confine_system_calls(ALLOWED_CALLS) < 0)
        return EXIT_SBX_FAILED;

    reply.terms = (ReplyTerms)terms;
    int r = send_packet(relay_reply(&reply), NULL, 0);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
