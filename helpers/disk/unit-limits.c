#include "unit-limits.h"

#include <libgen.h>

#include "file.h"
#include "paths.h"

/* Where systemd writes a runtime property: UNIT.d/50-KEY.conf */
#define RUNTIME_PROPERTIES "/run/systemd/system.control"

/* These are sorted by name, because systemd asks for a daemon-reload if it has written the drop-ins in
 * another order. */
const Limit unit_limits[LIMIT_COUNT] = {
    [LIMIT_CPU] = {"CPUQuota", "CPUQuotaPerSecUSec", "cpu.max", SECOND / 100},
    [LIMIT_MEMORY_HIGH] = {"MemoryHigh", "MemoryHigh", "memory.high", 1},
    [LIMIT_MEMORY] = {"MemoryMax", "MemoryMax", "memory.max", 1},
    [LIMIT_TASKS] = {"TasksMax", "TasksMax", "pids.max", 1},
};

int unit_facts_read(sd_bus *bus, const char *name, UnitFacts *facts, Error *error) {
    JobPath unit = job_unit(name);

    int r = unit_property(bus, unit.text, "Unit", "DropInPaths", "as", &facts->drop_ins, error);
    if (r < 0)
        return r;
    r = unit_property(bus, unit.text, "Unit", "FragmentPath", "s", &facts->fragment, error);
    if (r < 0)
        return r;
    return unit_number(bus, unit.text, "Service", "MemoryMax", &facts->memory_max, error);
}

void unit_facts_done(UnitFacts *facts) {
    sd_bus_message_unref(facts->drop_ins);
    sd_bus_message_unref(facts->fragment);
}

int limits_apply(sd_bus *bus, const char *name, const json_t *ours, Error *error) {
    const char *names[LIMIT_COUNT] = {0};
    uint64_t values[LIMIT_COUNT] = {0};
    unsigned count = 0;

    for (size_t i = 0; i < LIMIT_COUNT; i++) {
        if (!json_object_get(ours, unit_limits[i].key))
            continue;
        names[count] = unit_limits[i].property;
        values[count] = json_get_number(ours, unit_limits[i].key, 0) * unit_limits[i].unit;
        count++;
    }

    /* The list is written first, so that the teardown finds it however early this process is killed. */
    int r = job_write_file(name, JOB_LIMITS, 0644, ours);
    if (r < 0)
        return error_system(error, r, "cannot write to " SBX_JOBS_DIR);
    return manager_call(bus, "SetUnitProperties", NULL, error, "sba(sv)", job_unit(name).text, 1, count,
                        names[0], "t", values[0], names[1], "t", values[1], names[2], "t", values[2],
                        names[3], "t", values[3]);
}

/* A job file's unit often stays loaded, as failed or for its timer. If its drop-in were removed, `systemctl
 * status` would warn that files changed on disk. An empty file with the old time raises no warning. */
static void empty_drop_in(const char *path) {
    struct stat st;

    if (stat(path, &st) < 0)
        return;
    if (truncate(path, 0) < 0)
        return;
    (void)utimensat(AT_FDCWD, path, (struct timespec[]){st.st_atim, st.st_mtim}, 0);
}

void limits_release(const char *name) {
    bool has_job_file = access(job_file(name).text, F_OK) == 0;
    auto_json json_t *ours = NULL;
    char path[PATH_MAX];

    if (job_read_file(name, JOB_LIMITS, &ours) < 0)
        return;
    for (size_t i = 0; i < LIMIT_COUNT; i++) {
        auto_free char *text = NULL;

        snprintf(path, sizeof path, RUNTIME_PROPERTIES "/%s.d/50-%s.conf", job_unit(name).text,
                 unit_limits[i].key);
        if (file_read(AT_FDCWD, path, UNIT_FILE_MAX, &text, NULL) < 0)
            continue;
        /* systemd writes one assignment to the file. A different value is from the admin's `systemctl
         * set-property --runtime`, and stays. */
        const char *equals = strrchr(text, '=');
        if (equals && strtoull(equals + 1, NULL, 10) != json_get_number(ours, unit_limits[i].key, UINT64_MAX))
            continue;
        if (has_job_file)
            empty_drop_in(path);
        else
            (void)unlink(path);
    }
    (void)rmdir(dirname(path));
}
