#include "detached-process.h"

#include <fcntl.h>
#include <signal.h>

#include "client.h"
#include "process.h"

typedef struct Detached {
    void (*function)(void *userdata);
    void *userdata;
    const int *kept;
    size_t count;
} Detached;

/* Returns the lowest kept descriptor from `first` on, or INT_MAX. */
static int next_kept(const Detached *detached, int first) {
    int lowest = INT_MAX;

    for (size_t i = 0; i < detached->count; i++)
        if (detached->kept[i] >= first)
            lowest = MIN(lowest, detached->kept[i]);
    return lowest;
}

static int close_others(const Detached *detached) {
    for (int first = STDERR_FILENO + 1;;) {
        int kept = next_kept(detached, first);

        if (kept > first && close_range((unsigned)first, (unsigned)kept - 1, 0) < 0)
            return -errno;
        if (kept == INT_MAX)
            return 0;
        first = kept + 1;
    }
}

static int run_function(void *userdata) {
    const Detached *detached = userdata;

    detached->function(detached->userdata);
    return EXIT_SUCCESS;
}

static int detach(void *userdata) {
    /* The handlers write to descriptors that are about to be closed. */
    static const int handled[] = {SIGHUP, SIGINT, SIGTERM, SIGCHLD};

    for (size_t i = 0; i < COUNT_OF(handled); i++)
        (void)signal(handled[i], SIG_DFL);
    process_reset_signals();
    (void)signal(SIGPIPE, SIG_IGN);
    client_set_interrupt(-1);
    if (setsid() < 0 || close_others(userdata) < 0)
        return EXIT_FAILURE;
    return process_spawn(&(Spawn){.function = run_function, .userdata = userdata}) < 0 ? EXIT_FAILURE : 0;
}

int detached_process_start(void (*function)(void *userdata), void *userdata, const int *kept, size_t count) {
    Detached detached = {function, userdata, kept, count};

    auto_close int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0)
        return -errno;
    int pid = process_spawn(
        &(Spawn){.function = detach, .userdata = &detached, .stdio = (int[]){null, null, STDERR_FILENO}});
    if (pid < 0)
        return pid;
    return process_wait(pid) == 0 ? 0 : -EAGAIN;
}
