/* Gets a guest ready to be saved as a template or a snapshot. */
#include "save-preparation.h"

#include "child.h"
#include "freed-memory.h"
#include "identity-rewrite.h"
#include "interpreter.h"
#include "process.h"

/* This reads the shells, and the files that the image lists, into the template's page cache. A clone's first
 * command then finds them there. */
#define WARM_UP_SCRIPT "env true; bash -c 'cat </dev/null; ls /'; xargs -d '\\n' cat </etc/sbx-preload"

/* A failure is not reported, because it only makes clones slower. */
static void warm_page_cache(void) {
    ON_EXIT(cgroup_release) Cgroup cgroup = {.fd = -1};
    ON_EXIT(fields_done) Fields start = {0};

    if (cgroup_acquire(CGROUP_WORKLOAD, &cgroup) < 0)
        return;

    fields_add(&start, "arg", "sh");
    fields_add(&start, "arg", "-c");
    fields_add(&start, "arg", WARM_UP_SCRIPT);
    fields_add(&start, "user", "user");
    int pid = child_start_own(&start, NULL, NULL, &cgroup, NULL);
    if (pid < 0)
        return;
    (void)process_wait(pid);
}

int save_warm_up(const Frame *order, Error *error) {
    int r = interpreter_warm(frame_number(order, "patience", MINUTE), error);

    warm_page_cache();
    return r;
}

int save_freeze(const Frame *order, Error *error) {
    usec_t timeout = frame_number(order, "patience", MINUTE);

    int r = cgroup_freeze_all(now(CLOCK_MONOTONIC) + timeout);
    if (r < 0)
        return error_system(error, r, "cannot freeze the workload");

    if (frame_number(order, "claimed", 0))
        r = interpreter_share_seed();
    if (r < 0)
        return error_system(error, r, "cannot draw a seed for the interpreter");

    /* This makes the disks complete by themselves, so their files can be read even if the saved memory cannot
     * be resumed. */
    sync();

    if (frame_number(order, "wipe", 0))
        freed_memory_wipe(now(CLOCK_MONOTONIC) + timeout / 2);

    /* A reseed restarts the kernel's timer for the next one. Clones that get no new seed then draw the same
     * numbers for that whole interval. */
    (void)identity_seed_kernel("");
    return 0;
}
