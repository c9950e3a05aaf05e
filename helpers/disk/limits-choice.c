/* Works out a unit's limits from its guest's size and from the admin's unit files. */
#include "limits-choice.h"

#include "file.h"

/* The VMM's I/O threads, the supervisor and its helpers. */
#define TASKS_BESIDE_VCPUS 256
/* The CPU time for the same threads, so that a busy guest does not stall its own control path. */
#define CPU_PERCENT_BESIDE_VCPUS 100
/* Stands for an admin's MemoryMax=infinity in sums. */
#define MEMORY_UNLIMITED (UINT64_C(1) << 60)

static bool has_assignment(const char *text, const char *key) {
    while (*text) {
        text += strspn(text, " \t\r\n");
        const char *rest = text_after(text, key) ?: "";
        rest += strspn(rest, " \t");
        if (*rest == '=')
            return true;
        text = strchrnul(text, '\n');
    }
    return false;
}

static int list_unit_files(const UnitFacts *unit, char ***paths, Error *error) {
    const char *path;

    int r = sd_bus_message_read_strv(unit->drop_ins, paths);
    if (r < 0)
        return error_system(error, r, "cannot list the unit's drop-ins");
    r = sd_bus_message_read(unit->fragment, "s", &path);
    if (r < 0)
        return error_system(error, r, "cannot find the unit's file");
    if (strv_add(paths, path) < 0)
        return error_oom(error);
    return 0;
}

/* This reads the unit's files, because a unit that stayed loaded still has the properties of its last run. */
static int find_admin_limits(const UnitFacts *unit, bool by_admin[LIMIT_COUNT], Error *error) {
    auto_strv char **paths = NULL;

    int r = list_unit_files(unit, &paths, error);
    if (r < 0)
        return r;
    STRV_EACH (path, paths) {
        auto_free char *text = NULL;
        if (file_read(AT_FDCWD, *path, UNIT_FILE_MAX, &text, NULL) < 0)
            continue;
        for (size_t i = 0; i < LIMIT_COUNT; i++)
            if (has_assignment(text, unit_limits[i].key))
                by_admin[i] = true;
    }
    return 0;
}

/* The room between MemoryHigh= and MemoryMax=, in which dirty pages wait for the host's disk. The kernel
 * slows a writer down by the share that it is over MemoryHigh=, so the room must grow with the guest. At a
 * 32nd, a writer is down to 4 MB/s before it reaches MemoryMax=. */
static uint64_t writeback_room(const Spec *spec) {
    return 16 * MIB + roundup(spec->slot.memory / 32, MIB);
}

int limits_choose(const Spec *spec, const UnitFacts *unit, json_t *answer, Error *error) {
    auto_json json_t *ours = json_object();
    bool by_admin[LIMIT_COUNT] = {0};

    int r = find_admin_limits(unit, by_admin, error);
    if (r < 0)
        return r;

    uint64_t milli = spec->settings.of[KEY_VCPUS].number;
    uint64_t needed = spec->slot.memory + writeback_room(spec);
    uint64_t memory_max = by_admin[LIMIT_MEMORY] ? MIN(unit->memory_max, MEMORY_UNLIMITED) : needed;
    uint64_t values[LIMIT_COUNT] = {
        [LIMIT_CPU] = howmany(milli, 10) + CPU_PERCENT_BESIDE_VCPUS,
        /* An admin's MemoryMax= may leave less room. A MemoryHigh= below the guest's needs would stall it. */
        [LIMIT_MEMORY_HIGH] = MAX(memory_max, needed) - writeback_room(spec),
        [LIMIT_MEMORY] = memory_max,
        [LIMIT_TASKS] = howmany(milli, 1000) + TASKS_BESIDE_VCPUS,
    };
    for (size_t i = 0; i < LIMIT_COUNT; i++) {
        if (by_admin[i])
            continue;
        if (json_object_set_new(ours, unit_limits[i].key, json_integer((json_int_t)values[i])) < 0)
            return error_oom(error);
    }
    json_t *choice = json_pack("{s:O,s:I}", "limits", ours, "memory_max", (json_int_t)memory_max);
    if (json_object_update_new(answer, choice) < 0)
        return error_oom(error);
    return 0;
}
