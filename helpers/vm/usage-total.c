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

json_t *usage_total_earlier(void) {
    return usage_to_json(&earlier);
}

json_t *usage_total_measure(void) {
    auto_json json_t *record = NULL;
    Usage total = earlier;

    (void)json_read_file(sandbox_files()->run_data, "../" RUN_INFO, &record);
    Usage run = usage_of_live_run(cgroup, record);
    usage_add(&total, &run);
    return usage_to_json(&total);
}
