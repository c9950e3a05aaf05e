#include "release-report.h"

#include "confine.h"
#include "file.h"
#include "format.h"
#include "outcome.h"
#include "spec.h"
#include "usage.h"

/* Works out the ending from what systemd and the kernel saw. */
static Outcome infer_outcome(const Release *release, int cgroup) {
    const char *result = release->service_result;
    uint64_t kills = 0;

    (void)file_read_counter(cgroup, "memory.events", "oom_kill ", &kills);
    if (kills > 0 || str_equal(result, "oom-kill"))
        return outcome_vanished("host_oom", "the host ran out of memory for it and killed it");
    if (!release->was_supervised)
        return outcome_new(
            STATUS_FAILED, "boot_failed",
            "The start was cut short (systemd's result: %s). The code never ran; start the sandbox again.",
            result);
    if (str_equal(result, "success") || str_equal(result, "timeout"))
        return outcome_vanished("stopped", "systemd stopped it");
    return outcome_vanished("vm_died", "its supervisor on the host was killed");
}

static void add_figures(int cgroup, json_t *answer) {
    for (size_t i = 0; i < USAGE_COUNTER_COUNT; i++) {
        uint64_t value;
        if (file_read_counter(cgroup, usage_figures[i].file, usage_figures[i].key, &value) >= 0)
            json_object_set_new(answer, usage_figures[i].member, json_integer((json_int_t)value));
    }
}

/* A host that lacks a controller has no figure for it. */
static Formatted show_figure(const json_t *figures, const char *member, Formatted (*format)(uint64_t)) {
    if (!json_object_get(figures, member))
        return (Formatted){"unknown"};
    return format(json_get_number(figures, member, 0));
}

int release_describe(void *userdata, json_t *answer, Error *error) {
    const Release *release = userdata;

    assert_unprivileged();
    auto_close int cgroup = job_open_cgroup(release->job, &(Error){0});
    add_figures(cgroup, answer);
    json_t *message = json_sprintf("Released. CPU time %s, peak memory %s, read %s, written %s.",
                                   show_figure(answer, "cpu_usec", format_time).text,
                                   show_figure(answer, "memory_peak_bytes", format_size).text,
                                   show_figure(answer, "io_read_bytes", format_size).text,
                                   show_figure(answer, "io_written_bytes", format_size).text);

    Outcome outcome = infer_outcome(release, cgroup);
    json_t *texts = json_pack("{s:o,s:s,s:s}", "message", message, "reason", outcome.why.reason,
                              "explanation", outcome.why.message);
    if (json_object_update_new(answer, texts) < 0)
        return error_oom(error);
    return 0;
}
