/* The agent's ring must never change a byte that its pipe still refers to. */
#include <fcntl.h>

#include "pipe-ring.h"
#include "test.h"

typedef struct Flow {
    PipeRing ring;
    int ends[2];
    uint64_t appended, read;
} Flow;

/* The period is prime, so a byte from another turn of the ring differs. */
static uint8_t byte_at(uint64_t offset) {
    return (uint8_t)(offset % 251);
}

static void flow_done(Flow *flow) {
    pipe_ring_done(&flow->ring);
    fd_close(&flow->ends[0]);
    fd_close(&flow->ends[1]);
}

static void flow_open(Flow *flow) {
    assert_int_equal(pipe2(flow->ends, O_NONBLOCK | O_CLOEXEC), 0);
    (void)fcntl(flow->ends[1], F_SETPIPE_SZ, LINK_WINDOW);
}

static int append_next(Flow *flow, size_t size) {
    static uint8_t block[LINK_CHUNK];

    for (size_t i = 0; i < size; i++)
        block[i] = byte_at(flow->appended + i);
    int r = pipe_ring_append(&flow->ring, block, size);
    if (r == 0)
        flow->appended += size;
    return r;
}

static bool read_next(Flow *flow, size_t size) {
    static uint8_t block[LINK_WINDOW];

    ssize_t n = read(flow->ends[0], block, size);
    for (ssize_t i = 0; i < n; i++)
        if (block[i] != byte_at(flow->read++))
            fail_msg("byte %" PRIu64 " has changed", flow->read - 1);
    return n > 0;
}

static void bytes_arrive_unchanged_at_any_pace(void **state) {
    unsigned short seed[3] = {5, 17};
    ON_EXIT(flow_done) Flow flow = {0};
    unsigned refusals = 0;

    flow_open(&flow);
    while (flow.appended < 24 * MIB) {
        int r = append_next(&flow, random_below(seed, LINK_CHUNK + 1));
        assert_true(r == 0 || (r == -ENOBUFS && pipe_ring_size(&flow.ring) > 3 * LINK_WINDOW - LINK_CHUNK));
        refusals += r < 0;
        if (random_below(seed, 2))
            assert_true(pipe_ring_write(&flow.ring, flow.ends[1]) >= 0);
        if (random_below(seed, 5) == 0)
            (void)read_next(&flow, 1 + random_below(seed, LINK_WINDOW));
    }
    assert_true(refusals > 0);

    do
        assert_true(pipe_ring_write(&flow.ring, flow.ends[1]) >= 0);
    while (read_next(&flow, LINK_WINDOW));
    assert_int_equal(flow.read, flow.appended);
}

static void what_was_given_outlasts_the_ring(void **state) {
    ON_EXIT(flow_done) Flow flow = {0};

    flow_open(&flow);
    assert_int_equal(append_next(&flow, 5000), 0);
    assert_int_equal(pipe_ring_write(&flow.ring, flow.ends[1]), 5000);
    pipe_ring_done(&flow.ring);
    assert_int_equal(append_next(&flow, 5000), 0);
    assert_true(read_next(&flow, LINK_WINDOW));
    assert_int_equal(flow.read, 5000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_arrive_unchanged_at_any_pace),
        cmocka_unit_test(what_was_given_outlasts_the_ring),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
