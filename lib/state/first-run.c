/* Reads which sandbox has a name, from the public files in its job's folder. */
#include "first-run.h"

#include "paths.h"

FirstRun first_run_of(const char *name, const json_t *machine) {
    FirstRun first = {0};

    snprintf(first.name, sizeof first.name, "%s", name);
    snprintf(first.invocation, sizeof first.invocation, "%s",
             json_get_text(machine, MACHINE_FIRST_INVOCATION, ""));
    return first;
}

bool first_run_matches(const FirstRun *first, const json_t *machine) {
    return str_equal(first->invocation, json_get_text(machine, MACHINE_FIRST_INVOCATION, ""));
}

NameHolder first_run_find_holder(const FirstRun *first) {
    auto_json json_t *machine = NULL;
    Slot slot;

    if (job_read_file(first->name, JOB_MACHINE, &machine) >= 0)
        return first_run_matches(first, machine) ? HOLDER_SAME : HOLDER_OTHER;
    return slot_read(first->name, &slot) == -ENOENT ? HOLDER_NONE : HOLDER_UNKNOWN;
}
