/* Carries what the sandbox's earlier runs used. The guest has no part in any of these figures. */
#include "usage-total.h"

#include "run.h"
#include "sandbox-spec.h"
#include "usage.h"

#define USAGE_FORMAT 1

static int cgroup = -1;
static Usage earlier;

void usage_total_init(int unit_cgroup) {
    cgroup = unit_cgroup;
    earlier = (Usage){0};
}

/* The record is written now, because a supervisor that is killed leaves no outcome. */
void usage_total_take_over(const json_t *figures) {
    earlier = usage_from_json(figures);

    auto_json json_t *file = usage_to_json(&earlier);
    json_object_set_new(file, "format", json_integer(USAGE_FORMAT));
    (void)run_write(sandbox_files()->run_data, RUN_USAGE, file);
}

/* It is read each time, because a member of the pool gets a new one with its owner. */
static json_t *read_run_info(void) {
    json_t *info = NULL;

    (void)json_read_file(sandbox_files()->run_data, "../" RUN_INFO, &info);
    return info;
}

void usage_total_describe(json_t *status) {
    auto_json json_t *info = read_run_info();

    json_object_set_new(status, USAGE_EARLIER, usage_to_json(&earlier));
    json_object_set(status, "created_usec", json_object_get(info, "created_usec"));
}

json_t *usage_total_measure(void) {
    auto_json json_t *info = read_run_info();
    Usage total = earlier;

    Usage run = usage_of_live_run(cgroup, info);
    usage_add(&total, &run);
    return usage_to_json(&total);
}
