/* Which connections a listener keeps when it has too many. */
#include "seats.h"

#include <stdatomic.h>

#include "shared-memory.h"

/* The local socket may have this many more, so that a flood from the network cannot keep an admin from
 * revoking a key. */
#define LOCAL_SEATS_EXTRA 64
/* A dropped process keeps its seat until it has exited. These are for new connections meanwhile. */
#define SPARE_SEATS 64
/* Strangers are counted by their origin modulo this prime. A few origins may share a count. */
#define ORIGIN_GROUPS 4093

typedef enum SeatState {
    SEAT_FREE,
    SEAT_STRANGER,
    SEAT_KNOWN,
    SEAT_DROPPED,
} SeatState;

/* Both processes leave SEAT_STRANGER by compare-and-swap. So a connection is either known or dropped, and a
 * request that has been authenticated is never killed. */
struct Seat {
    _Atomic SeatState state;
    _Atomic usec_t grace_end;
    pid_t pid;
    unsigned origin_group;
    bool is_local;
};

typedef struct SeatTable {
    unsigned known_max, size;
    _Atomic uint64_t dropped;
    Seat seats[];
} SeatTable;

static SeatTable *table;

#define SEAT_EACH(seat) for (Seat * (seat) = table->seats; (seat) < table->seats + table->size; (seat)++)

static unsigned known_limit(unsigned known_max, bool is_local) {
    return is_local ? known_max + LOCAL_SEATS_EXTRA : known_max;
}

/* This is above the limit for known callers, so one who is over that limit can still be told so. */
static unsigned total_limit(unsigned known_max, bool is_local) {
    return known_limit(known_max, is_local) + known_max / 2;
}

int seats_init(unsigned known_max) {
    unsigned size = total_limit(known_max, true) + SPARE_SEATS;

    table = shared_memory_new(sizeof *table + size * sizeof(Seat));
    if (!table)
        return -ENOMEM;
    table->known_max = known_max;
    table->size = size;
    return 0;
}

unsigned seats_known_max(void) {
    return table->known_max;
}

SeatCounts seats_count(void) {
    SeatCounts counts = {.dropped = table->dropped};

    SEAT_EACH (seat) {
        SeatState state = seat->state;
        if (state == SEAT_KNOWN)
            counts.known++;
        else if (state == SEAT_STRANGER)
            counts.strangers++;
    }
    return counts;
}

static bool change_state(Seat *seat, SeatState from, SeatState to) {
    return atomic_compare_exchange_strong(&seat->state, &from, to);
}

static Seat *find_free_seat(void) {
    SEAT_EACH (seat)
        if (seat->state == SEAT_FREE)
            return seat;
    return NULL;
}

/* Returns the stranger whose grace ends first, among those of the origin that has the most. So a flood from
 * one address displaces only itself. */
static Seat *choose_stranger(void) {
    uint16_t counts[ORIGIN_GROUPS] = {0};
    Seat *chosen = NULL;
    unsigned most = 0;

    SEAT_EACH (seat) {
        if (seat->state != SEAT_STRANGER)
            continue;
        counts[seat->origin_group]++;
        most = MAX(most, counts[seat->origin_group]);
    }
    SEAT_EACH (seat) {
        if (seat->state != SEAT_STRANGER || counts[seat->origin_group] < most)
            continue;
        if (!chosen || seat->grace_end < chosen->grace_end)
            chosen = seat;
    }
    return chosen;
}

bool seats_make_room(bool is_local, usec_t current, pid_t *ret_dropped) {
    SeatCounts counts = seats_count();

    *ret_dropped = 0;
    if (!find_free_seat())
        return false;
    if (counts.known + counts.strangers < total_limit(table->known_max, is_local))
        return true;

    Seat *stranger = choose_stranger();
    if (!stranger || current < stranger->grace_end)
        return false;
    if (!change_state(stranger, SEAT_STRANGER, SEAT_DROPPED))
        return false;
    table->dropped++;
    *ret_dropped = stranger->pid;
    return true;
}

Seat *seat_take(uint64_t origin, bool is_local, usec_t current) {
    Seat *seat = find_free_seat();

    assert(seat);
    seat->origin_group = (unsigned)(origin % ORIGIN_GROUPS);
    seat->is_local = is_local;
    /* On a busy host a process may wait long for the CPU. It starts the real grace once it has run. */
    seat->grace_end = current + STRANGER_TIMEOUT;
    seat->state = SEAT_STRANGER;
    return seat;
}

void seat_set_process(Seat *seat, pid_t pid) {
    seat->pid = pid;
}

void seat_free(Seat *seat) {
    seat->pid = 0;
    seat->state = SEAT_FREE;
}

bool seats_free_process(pid_t pid) {
    SEAT_EACH (seat) {
        if (seat->pid != pid)
            continue;
        bool was_dropped = seat->state == SEAT_DROPPED;
        seat_free(seat);
        return was_dropped;
    }
    return false;
}

bool seat_mark_known(Seat *seat) {
    if (seat->state == SEAT_KNOWN)
        return true;
    if (!change_state(seat, SEAT_STRANGER, SEAT_KNOWN))
        return false;

    /* Counting after the change keeps two processes from both taking the last seat. */
    if (seats_count().known <= known_limit(table->known_max, seat->is_local))
        return true;
    seat->state = SEAT_STRANGER;
    return false;
}

void seat_mark_stranger(Seat *seat, usec_t current) {
    usec_t grace_end = current + SEAT_GRACE;

    if (seat->state == SEAT_KNOWN) {
        seat->grace_end = grace_end;
        seat->state = SEAT_STRANGER;
    } else if (grace_end < seat->grace_end)
        seat->grace_end = grace_end;
}
