#include "release-report.h"

#include "confine.h"
#include "file.h"
#include "format.h"
#include "outcome.h"
#include "paths.h"
#include "run.h"
#include "spec.h"
#include "surplus.h"
#include "usage.h"

static Outcome word_ending(const Release *release) {
    const char *reason = release->reason;

    if (str_equal(reason, "host_oom"))
        return outcome_vanished(reason, "the host ran out of memory for it and killed it");
    if (str_equal(reason, "boot_failed"))
        return outcome_new(
            STATUS_FAILED, reason,
            "The start was cut short (systemd's result: %s). The code never ran; start the sandbox again.",
            release->service_result);
    if (str_equal(reason, "stopped"))
        return outcome_vanished(reason, "systemd stopped it");
    return outcome_vanished(reason, "its supervisor on the host was killed");
}

static void add_figures(int cgroup, const char *invocation, json_t *answer) {
    auto_json json_t *record = NULL;
    char path[PATH_MAX];

    snprintf(path, sizeof path, SBX_RUNS_DIR "/%s/" RUN_INFO, invocation);
    (void)json_read_file(AT_FDCWD, path, &record);
    for (UsageKind i = 0; i < USAGE_COUNTER_COUNT; i++) {
        uint64_t value;
        if (usage_read_counter(cgroup, record, i, &value) >= 0)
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
    add_figures(cgroup, release->invocation, answer);
    json_t *message = json_sprintf("Released. CPU time %s, peak memory %s, read %s, written %s.",
                                   show_figure(answer, "cpu_usec", format_time).text,
                                   show_figure(answer, "memory_peak_bytes", format_size).text,
                                   show_figure(answer, "io_read_bytes", format_size).text,
                                   show_figure(answer, "io_written_bytes", format_size).text);

    Outcome outcome = word_ending(release);
    json_t *texts = json_pack("{s:o,s:s}", "message", message, "explanation", outcome.why.message);
    if (json_object_update_new(answer, texts) < 0)
        return error_oom(error);
    (void)surplus_survey(release->invocation, answer, &(Error){0});
    return 0;
}
