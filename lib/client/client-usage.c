/* Puts a sandbox's total together from its cgroup, its run's record and its paused state. */
#include "client-usage.h"

#include <poll.h>

#include "client-launch.h"
#include "client-storage.h"
#include "file.h"
#include "paths.h"

/* This is ten periods of a unit's CPU quota. */
#define SAMPLE_TIME (200 * MSEC)

static SandboxUsage measure_unit(const char *name, const json_t *record) {
    SandboxUsage usage = {0};

    auto_close int cgroup = usage_open_cgroup(name);
    if (cgroup < 0)
        return usage;
    usage.total = usage_of_live_run(cgroup, record);
    usage.is_running = true;
    usage.has_memory = usage_read_memory(cgroup, &usage.memory) >= 0;
    return usage;
}

static void add_earlier_runs(Usage *total, const json_t *facts) {
    Usage earlier = usage_from_json(json_object_get(facts, USAGE_EARLIER));

    usage_add(total, &earlier);
}

SandboxUsage client_usage_of_running(const char *name, const json_t *status) {
    SandboxUsage usage = measure_unit(name, status);

    /* A supervisor of release 0.1.0 does not say when its run began. */
    if (!json_object_get(status, "created_usec"))
        usage.total.of[USAGE_RUNNING_TIME] = json_get_number(status, "uptime_usec", 0);
    add_earlier_runs(&usage.total, status);
    return usage;
}

int client_open_pauses(Error *error) {
    if (geteuid() != 0)
        return client_open_own_snapshots(error);

    int names = dir_open(AT_FDCWD, PAUSED_NAMES);
    if (names < 0)
        return error_system(error, names, "cannot open " PAUSED_NAMES);
    return names;
}

SandboxUsage client_usage_of_paused(int store, const char *name) {
    auto_json json_t *saved = NULL;
    auto_free char *text = NULL;
    char path[PATH_MAX];
    size_t size;

    JobPath folder = snapshot_entry(name, SNAPSHOT_PAUSED);
    if (geteuid() == 0)
        folder = job_path(".", name, "");
    snprintf(path, sizeof path, "%s/%s", folder.text, part_names[PART_SANDBOX]);
    if (file_read(store, path, SNAPSHOT_SANDBOX_MAX, &text, &size) >= 0)
        (void)json_parse_object(text, size, &saved);
    return (SandboxUsage){.total = usage_from_json(json_object_get(saved, USAGE_SAVED))};
}

static int read_from_record(const Connection *connection, SandboxUsage *ret, Error *error) {
    auto_json json_t *before = NULL, *after = NULL;
    SandboxUsage usage = {0};

    int r = run_read(connection->run, &before, error);
    if (r < 0)
        return r;
    /* The counters are this run's only if it still has its slot afterwards. If it has not, it has written its
     * verdict by then. */
    SandboxUsage live = measure_unit(connection->name, before);
    bool has_slot = client_run_has_slot(connection);
    r = run_read(connection->run, &after, error);
    if (r < 0)
        return r;

    if (json_object_get(after, "ended_usec"))
        usage.total = usage_of_ended_run(after);
    else if (has_slot)
        usage = live;
    add_earlier_runs(&usage.total, after);
    *ret = usage;
    return 0;
}

int client_read_usage(Connection *connection, SandboxUsage *ret, Error *error) {
    SandboxUsage usage = {0};

    int r = client_open_run(connection, error);
    bool outlasted_record = r < 0 && str_equal(error->reason, "paused");
    if (outlasted_record)
        *error = (Error){0};
    else if (r >= 0)
        r = read_from_record(connection, &usage, error);
    if (r < 0 && !outlasted_record)
        return r;

    /* The newest run of a paused sandbox may be a failed attempt to resume it, which took nothing over. */
    if (outlasted_record || connection->paused) {
        auto_close int store = client_open_pauses(error);
        if (store < 0)
            return store;
        SandboxUsage saved = client_usage_of_paused(store, connection->name);
        usage_raise(&usage.total, &saved.total);
    }
    *ret = usage;
    return 0;
}

int client_sample_usage(Connection *connection, SandboxUsage *ret, Error *error) {
    struct pollfd interrupt = {.fd = client_interrupt_fd(), .events = POLLIN};
    SandboxUsage first = {0};

    int r = client_read_usage(connection, &first, error);
    if (r < 0)
        return r;
    *ret = first;
    if (!first.is_running)
        return 0;

    usec_t began = now(CLOCK_MONOTONIC);
    if (poll(&interrupt, 1, SAMPLE_TIME / MSEC) > 0)
        return client_interrupted(error);
    r = client_read_usage(connection, ret, error);
    if (r < 0)
        return r;
    usec_t elapsed = now(CLOCK_MONOTONIC) - began;

    usage_raise(&ret->total, &first.total);
    usec_t busy = ret->total.of[USAGE_CPU] - first.total.of[USAGE_CPU];
    uint64_t tenths = MIN(busy, DAY) * 1000 / MAX(elapsed, 1);
    ret->has_load = ret->is_running;
    ret->cpu_percent = (double)tenths / 10;
    return 0;
}

json_t *client_usage_to_json(const SandboxUsage *usage) {
    json_t *object = usage_to_json(&usage->total);

    if (usage->has_memory)
        json_object_set_new(object, "memory_current_bytes", json_integer((json_int_t)usage->memory));
    if (usage->has_load)
        json_object_set_new(object, "cpu_percent", json_real(usage->cpu_percent));
    return object;
}
