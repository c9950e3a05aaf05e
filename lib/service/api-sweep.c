#include "api-sweep.h"

#include <sodium.h>

#include "paths.h"
#include "process.h"
#include "resource.h"
#include "spool.h"

#define SWEEP_DELAY SECOND

static bool is_due;

int api_sweep(Error *error) {
    ON_EXIT(service_done) Service service;

    service_init(&service, SBX_API_DIR);
    if (sodium_init() < 0)
        return error_set(error, EIO, "cannot initialize libsodium");
    spools_sweep();
    return resources_undo_abandoned(&service, error);
}

static int sweep_in_child(void *userdata) {
    Error error = {0};

    if (api_sweep(&error) >= 0)
        return EXIT_SUCCESS;
    say("cannot clean up after a process that was killed: %s", error.message);
    return EXIT_FAILURE;
}

static int on_timer(sd_event_source *timer, usec_t time, void *userdata) {
    sd_event_source_unref(timer);
    is_due = false;
    (void)process_spawn(&(Spawn){.function = sweep_in_child});
    return 0;
}

void api_sweep_soon(sd_event *loop) {
    sd_event_source *timer;

    if (is_due)
        return;
    is_due = sd_event_add_time_relative(loop, &timer, CLOCK_MONOTONIC, SWEEP_DELAY, 0, on_timer, NULL) >= 0;
}
