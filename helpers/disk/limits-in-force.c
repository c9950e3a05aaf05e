#include "limits-in-force.h"

#include <pwd.h>

#include "confine.h"
#include "file.h"
#include "format.h"
#include "paths.h"
#include "unit-limits.h"

int limits_check_fit(const Spec *spec, const char *unit, uint64_t memory_max, Error *error) {
    if (spec->slot.memory <= memory_max)
        return 0;
    error_set(
        error, ENOMEM,
        "a guest of %s needs %s with its VMM, but %s has MemoryMax=%s; lower Memory=, or raise the cap with "
        "systemctl edit %s",
        format_size(spec->settings.of[KEY_MEMORY].number).text, format_size(spec->slot.memory).text, unit,
        format_size(memory_max).text, unit);
    return error_reason(error, ENOMEM, "over_limit");
}

static int check_uid_unused(const Spec *spec, uid_t uid, Error *error) {
    const struct passwd *account = getpwuid(uid);
    if (!account)
        return 0;
    error_set(error, EEXIST, "uid %u belongs to the account %s; choose a range that nobody uses", uid,
              account->pw_name);
    settings_blame(&spec->settings, KEY_UID_RANGE, EEXIST, error);
    return error_reason(error, EEXIST, "bad_config");
}

int limits_check_uids(void *userdata, json_t *answer, Error *error) {
    const Spec *spec = userdata;

    assert_unprivileged();
    int r = check_uid_unused(spec, spec->slot.vmm_uid, error);
    if (r < 0)
        return r;
    return check_uid_unused(spec, slot_supervisor_uid(&spec->slot), error);
}

static bool is_in_force(int cgroup, size_t limit, const json_t *plan) {
    bool by_admin = !json_object_get(json_object_get(plan, "limits"), unit_limits[limit].key);
    uint64_t value;

    /* The admin may have lifted a limit on purpose, and cpu.max then holds no number. */
    if (by_admin && limit == LIMIT_CPU)
        return true;
    if (file_read_counter(cgroup, unit_limits[limit].cgroup_file, "", &value) < 0)
        return false;
    return by_admin || value != UINT64_MAX;
}

/* systemd accepts a limit for a controller that the kernel does not offer, and says nothing. */
int limits_check_in_force(const Spec *spec, const json_t *plan, json_t *answer, Error *error) {
    const Setting *of = spec->settings.of;
    bool required = of[KEY_REQUIRE_LIMITS].origin ? of[KEY_REQUIRE_LIMITS].number : !of[KEY_EMULATE].number;
    size_t i = 0;

    int r =
        limits_check_fit(spec, job_unit(spec->slot.name).text, json_get_number(plan, "memory_max", 0), error);
    if (r < 0)
        return r;
    auto_close int cgroup = job_open_cgroup(spec->slot.name, error);
    if (cgroup < 0)
        return cgroup;
    while (i < LIMIT_COUNT && is_in_force(cgroup, i, plan))
        i++;
    if (i == LIMIT_COUNT)
        return 0;

    if (required) {
        error_set(error, EOPNOTSUPP,
                  "%s= would have no effect, as the unit's cgroup has no %s; boot with all cgroup v2 "
                  "controllers, or accept that with RequireLimits=no in " SBX_HOST_CONF,
                  unit_limits[i].key, unit_limits[i].cgroup_file);
        return error_reason(error, EOPNOTSUPP, "no_limits");
    }
    if (json_object_set_new(answer, "missing", json_string(unit_limits[i].cgroup_file)) < 0)
        return error_oom(error);
    return 0;
}
