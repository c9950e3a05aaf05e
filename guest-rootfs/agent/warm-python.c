/* Starts a template's Python, and decides which sandboxes can use it. */
#include "warm-python.h"

#include <fnmatch.h>

#include "account.h"
#include "child.h"
#include "file.h"
#include "runner.h"
#include "wait-for.h"

#define PRELOAD_USER "user"
#define DESCRIPTION_SIZE_MAX (32 * KIB)
#define MEMORY_CHECK_INTERVAL (500 * MSEC)

/* What the process said when it was ready: the fields `watch`, which are patterns for the names of the
 * variables that it has read, and `env`, its own variables. */
static uint8_t description[DESCRIPTION_SIZE_MAX];
static size_t description_size;

bool warm_python_is_possible(void) {
    Account user;

    if (access("/usr/bin/python3", X_OK) < 0 && access("/usr/local/bin/python3", X_OK) < 0)
        return false;
    return account_find(PRELOAD_USER, &user, &(Error){0}) >= 0;
}

/* Runs in the child. */
static int prepare_process(void *userdata) {
    const int *control = userdata;

    /* An unused interpreter holds nothing of value, so let the OOM killer take it first. The interpreter
     * resets this at its first call. */
    (void)file_write(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    return runner_place_control(*control);
}

int warm_python_start(int control, const Cgroup *cgroup, int *ret_pidfd) {
    ON_EXIT(fields_done) Fields start = {0};
    Account user;
    char home[sizeof "HOME=" + sizeof user.home];

    int r = account_find(PRELOAD_USER, &user, &(Error){0});
    if (r < 0)
        return r;
    snprintf(home, sizeof home, "HOME=%s", user.home);

    fields_add(&start, "arg", "python3");
    fields_add(&start, "arg", PYTHON_RUNNER);
    fields_add_number(&start, "arg", user.uid);
    fields_add(&start, "env", "MPLBACKEND=Agg");
    fields_add(&start, "env", home);
    fields_add(&start, "cwd", "/");
    fields_add(&start, "user", "0");
    return child_start_own(&start, prepare_process, &control, cgroup, ret_pidfd);
}

bool warm_python_await(int control, const Cgroup *cgroup, usec_t timeout) {
    usec_t deadline = usec_add(now(CLOCK_MONOTONIC), timeout);

    while (!wait_for(control, POLLIN, MEMORY_CHECK_INTERVAL))
        if (now(CLOCK_MONOTONIC) >= deadline || cgroup_is_thrashing(cgroup))
            return false;

    /* A packet that fills the buffer may have been cut, and a missing pattern would hide a variable. */
    ssize_t size = read(control, description, sizeof description);
    if (size <= 0 || (size_t)size == sizeof description || description[size - 1] != '\0')
        return false;
    description_size = (size_t)size;
    return true;
}

static bool has_assignment(const Frame *warm, const char *assignment) {
    const char *own = NULL;

    while ((own = frame_field(warm, "env", own)))
        if (str_equal(own, assignment))
            return true;
    return false;
}

static bool has_read_variable(const Frame *warm, const char *assignment) {
    const char *pattern = NULL;

    auto_free char *name = strndup(assignment, strcspn(assignment, "="));
    if (!name)
        return true;
    while ((pattern = frame_field(warm, "watch", pattern)))
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    return false;
}

bool warm_python_suits(const Frame *call) {
    Frame warm = {.payload = description, .size = (uint32_t)description_size};
    const char *assignment = NULL;

    while ((assignment = frame_field(call, "env", assignment)))
        if (!has_assignment(&warm, assignment) && has_read_variable(&warm, assignment))
            return false;
    return true;
}
