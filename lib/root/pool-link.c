#include "pool-link.h"

#include "paths.h"

JobPath pool_starting_link(const char *name) {
    JobPath path;

    snprintf(path.text, sizeof path.text, SBX_POOL_DIR "/%s" POOL_STARTING_SUFFIX, name);
    return path;
}

JobPath pool_ready_link(const char *name) {
    return job_path(SBX_POOL_DIR, name, "");
}

/* The name comes from an unprivileged process, so root checks for itself that it is nobody's sandbox. */
int pool_withdraw(const char *name, Slot *ret) {
    if (!name_valid(name))
        return -ENOENT;
    /* In this order, a link that is being renamed cannot escape. */
    (void)unlink(pool_starting_link(name).text);
    bool was_ready = unlink(pool_ready_link(name).text) == 0;
    if (slot_read(name, ret) < 0 || !ret->pooled)
        return -ENOENT;
    return was_ready;
}
