/* Describing what one of the caller's sandboxes uses. */
#include "service-usage.h"

#include "client-guest-usage.h"
#include "usage-store.h"

static json_t *describe_total(const Usage *total) {
    auto_json json_t *figures = usage_to_json(total);

    /* clang-format off */
    return json_pack("{s:o,s:o,s:I,s:I,s:I}",
        "cpu_seconds", describe_seconds(figures, "cpu_usec"),
        "running_seconds", describe_seconds(figures, "running_usec"),
        "memory_peak_bytes", (json_int_t)total->of[USAGE_MEMORY_PEAK],
        "io_read_bytes", (json_int_t)total->of[USAGE_READ],
        "io_written_bytes", (json_int_t)total->of[USAGE_WRITTEN]);
    /* clang-format on */
}

static json_t *describe_current(const SandboxUsage *usage) {
    if (!usage->has_load)
        return NULL;
    json_t *memory = usage->has_memory ? json_integer((json_int_t)usage->memory) : NULL;
    return json_pack("{s:f,s:o*}", "cpu_percent", usage->cpu_percent, "memory_bytes", memory);
}

int sandbox_get_usage(Request *request, const char *id, json_t **ret, Error *error) {
    Target *target = &request->target;
    SandboxUsage usage = {0};

    int r = target_find_even_closed(request, id, error);
    if (r < 0)
        return r;
    r = client_sample_usage(&target->connection, &usage, error);
    /* The registry's copy outlasts the host's record. */
    if (r < 0 && !has_reason(error, "no_sandbox"))
        return r;
    *error = (Error){0};
    r = usage_merge(request->service, target->row, &usage.total, error);
    if (r < 0)
        return r;

    /* clang-format off */
    json_t *description = json_pack("{s:s,s:s,s:f,s:o,s:o*}",
        "object", "usage",
        "sandbox", id,
        "measured", (double)now(CLOCK_REALTIME) / SECOND,
        "total", describe_total(&usage.total),
        "current", describe_current(&usage));
    /* clang-format on */
    if (usage.is_running)
        client_add_guest_usage(&target->connection, description);
    return description_return(description, ret, error);
}
