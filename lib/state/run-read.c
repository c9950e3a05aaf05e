/* Reading a run's record, given a descriptor of its folder. */
#include <poll.h>
#include <sys/inotify.h>

#include "file.h"
#include "format.h"
#include "ring.h"
#include "run.h"
#include "slot.h"
#include "stored-labels.h"
#include "usage.h"

RunFileName run_file_name(uint32_t id, Stream stream) {
    static const char *const endings[STREAM_COUNT] = {
        [STREAM_IN] = "json",
        [STREAM_OUT] = "stdout",
        [STREAM_ERR] = "stderr",
        [STREAM_REPORT] = "report",
    };
    RunFileName name;

    snprintf(name.text, sizeof name.text, "%" PRIu32 ".%s", id, endings[stream]);
    return name;
}

bool invocation_valid(const char *text) {
    return strlen(text) == INVOCATION_SIZE - 1 && strspn(text, "0123456789abcdef") == INVOCATION_SIZE - 1;
}

bool run_wait_for_verdict(int run, usec_t timeout) {
    auto_close int watch = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    usec_t deadline = now(CLOCK_MONOTONIC) + timeout;
    char path[32], events[4096];

    snprintf(path, sizeof path, "/proc/self/fd/%d", run);
    (void)inotify_add_watch(watch, path, IN_MOVED_TO);
    while (faccessat(run, RUN_VERDICT, F_OK, 0) < 0) {
        usec_t current = now(CLOCK_MONOTONIC);
        if (current >= deadline)
            return false;
        int wait_ms = (int)((deadline - current) / MSEC) + 1;
        if (poll(&(struct pollfd){watch, POLLIN, 0}, 1, wait_ms) <= 0)
            continue;
        if (read(watch, events, sizeof events) < 0)
            return false;
    }
    return true;
}

static bool still_admitted(const json_t *info) {
    return slot_is_current(json_get_text(info, "name", ""), json_get_text(info, "invocation", ""));
}

static void add_earlier_usage(int run, json_t *sandbox) {
    auto_json json_t *file = NULL;

    if (json_read_file(run, RUN_DATA "/" RUN_USAGE, &file) < 0)
        return;
    Usage earlier = usage_from_json(file);
    json_object_set_new(sandbox, USAGE_EARLIER, usage_to_json(&earlier));
}

/* A full XFS refuses a rename if the folder would have to grow. The outcome is then whole in the room that
 * was set aside for it. Room that was never used holds zeroes, which are not JSON. */
static void add_outcome_that_was_not_renamed(int run, json_t *sandbox) {
    auto_json json_t *outcome = NULL;

    if (json_read_file(run, RUN_DATA "/" RUN_SPARE_PREFIX RUN_OUTCOME, &outcome) >= 0)
        (void)json_object_update_missing(sandbox, outcome);
}

int run_read(int run, json_t **ret, Error *error) {
    /* Each of these may say how the run ended. An earlier one takes precedence over a later one. */
    static const char *const endings[] = {RUN_REFUSAL, RUN_DATA "/" RUN_OUTCOME, RUN_VERDICT};
    auto_json json_t *sandbox = NULL;

    int r = json_read_file(run, RUN_INFO, &sandbox);
    if (r < 0)
        return error_system(error, r, "cannot read the sandbox's record");
    if (json_get_number(sandbox, "format", 0) > RUN_FORMAT)
        return error_set(error, EPROTO,
                         "the sandbox's record is from a newer sbx; upgrade this one to read it");

    /* Check the slot before reading the endings: a run that has left its slot has written all of them. */
    Outcome unwritten = {.status = STATUS_RUNNING};
    if (!still_admitted(sandbox))
        unwritten = outcome_vanished("vm_died", "the host went down, or could not record the ending");

    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        auto_json json_t *ending = NULL;
        if (json_read_file(run, endings[i], &ending) < 0)
            continue;
        if (json_object_update_missing(sandbox, ending) < 0)
            return error_oom(error);
    }
    if (!json_object_get(sandbox, "status") && unwritten.status != STATUS_RUNNING)
        add_outcome_that_was_not_renamed(run, sandbox);
    add_earlier_usage(run, sandbox);
    if (!json_object_get(sandbox, "status"))
        sandbox = outcome_to_json(&unwritten, sandbox);
    if (!sandbox)
        return error_oom(error);
    stored_labels_add_from_run(run, sandbox);
    *ret = TAKE(sandbox);
    return 0;
}

Outcome run_absence(const json_t *sandbox) {
    Outcome outcome = outcome_from_json(sandbox);

    if (outcome.status == STATUS_VANISHED ||
        (outcome.status == STATUS_FAILED && outcome_exit_code(&outcome) == EXIT_SBX_FAILED))
        return outcome;
    return outcome_vanished("stopped", "it was started for one command, and that has ended");
}

int run_open_ring(int run, uint32_t id, Stream stream) {
    char path[64];

    snprintf(path, sizeof path, RUN_DATA "/%s", run_file_name(id, stream).text);
    return posix_result(openat(run, path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
}

/* An execution's record is written at its start and at its end. In between, only the rings have the counts.
 */
static void count_output(int run, uint32_t id, Stream stream, const char *bytes_member,
                         const char *dropped_member, json_t *execution) {
    auto_close int fd = run_open_ring(run, id, stream);
    Ring ring = {.fd = fd};

    if (fd < 0 || ring_load(&ring) < 0)
        return;
    json_object_set_new(execution, bytes_member, json_integer((json_int_t)ring.end));
    json_object_set_new(execution, dropped_member, json_integer((json_int_t)ring.start));
}

int run_read_execution(int run, const json_t *sandbox, uint32_t id, json_t **ret, Error *error) {
    auto_json json_t *execution = NULL;
    char path[64];

    snprintf(path, sizeof path, RUN_DATA "/%s", run_file_name(id, STREAM_IN).text);
    int r = json_read_file(run, path, &execution);
    if (r == -ENOENT) {
        error_set(error, r, "%s has no execution %" PRIu32 "; sbxctl status lists the ones that are kept",
                  json_get_text(sandbox, "name", ""), id);
        return error_reason(error, r, "no_execution");
    }
    /* A power cut can leave the file's name without its content. */
    if (r == -EBADMSG && outcome_from_json(sandbox).status != STATUS_RUNNING) {
        json_t *blank = json_pack("{s:s}", "id", format_count(id).text);
        execution = outcome_to_json(&(Outcome){.status = STATUS_RUNNING}, blank);
        r = execution ? 0 : -ENOMEM;
    }
    if (r < 0)
        return error_system(error, r, "cannot read the record of execution %" PRIu32, id);

    if (outcome_from_json(execution).status == STATUS_RUNNING) {
        Outcome absence = run_absence(sandbox);
        count_output(run, id, STREAM_OUT, "stdout_bytes", "stdout_dropped", execution);
        count_output(run, id, STREAM_ERR, "stderr_bytes", "stderr_dropped", execution);
        if (outcome_from_json(sandbox).status != STATUS_RUNNING)
            execution = outcome_to_json(&absence, execution);
        if (!execution)
            return error_oom(error);
    }
    *ret = TAKE(execution);
    return 0;
}

static int compare_ids(const void *a, const void *b) {
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

int run_read_executions(int run, const json_t *sandbox, json_t **ret, Error *error) {
    ON_EXIT(buffer_done) Buffer list = {0};
    auto_json json_t *executions = json_array();
    auto_closedir DIR *stream = dir_stream(run, RUN_DATA);

    DIR_EACH (entry, stream) {
        uint32_t id = (uint32_t)strtoul(entry->d_name, NULL, 10);
        if (!str_equal(entry->d_name, run_file_name(id, STREAM_IN).text))
            continue;
        if (buffer_append(&list, &id, sizeof id) < 0)
            return error_oom(error);
    }
    uint32_t *ids = (uint32_t *)buffer_data(&list);
    size_t count = buffer_size(&list) / sizeof *ids;
    qsort(ids, count, sizeof *ids, compare_ids);
    for (size_t i = 0; i < count; i++) {
        json_t *execution = NULL;
        Error skipped = {0};
        /* The supervisor may have dropped it since the listing. */
        if (run_read_execution(run, sandbox, ids[i], &execution, &skipped) < 0)
            continue;
        if (json_array_append_new(executions, execution) < 0)
            return error_oom(error);
    }
    *ret = TAKE(executions);
    return 0;
}
