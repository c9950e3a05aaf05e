#include "rollback-fit.h"

#include "settings.h"
#include "volume.h"

/* The disks fix the first two. A saved memory fixes the others too, because the VMM's state records them. */
static const struct {
    Key key;
    bool binds_disks;
} fixed_keys[] = {
    {KEY_IMAGE, true}, {KEY_DISK, true},        {KEY_VCPUS}, {KEY_MEMORY}, {KEY_DISK_BANDWIDTH},
    {KEY_DISK_IOPS},   {KEY_NETWORK_BANDWIDTH},
};

static const char *value_of(const json_t *machine, Key key) {
    return json_get_text(json_object_get(machine, "settings"), key_name(key), "");
}

static bool has_network_device(const json_t *machine) {
    return !str_equal(value_of(machine, KEY_NETWORK), "none");
}

static bool has_writable_volume(const json_t *attachments) {
    for (size_t i = 0; i < json_array_size(attachments); i++)
        if (!json_get_flag(json_array_get(attachments, i), "read_only"))
            return true;
    return false;
}

static int check_volumes(const json_t *machine, const json_t *saved, Error *error) {
    const json_t *ours = json_object_get(machine, MACHINE_VOLUMES);
    const json_t *theirs = json_object_get(saved, MACHINE_VOLUMES);

    if (has_writable_volume(ours))
        error_set(error, ENOEXEC,
                  "a sandbox with a writable volume cannot go back, because its old memory would corrupt the "
                  "changed volume; start a clone of the snapshot, which gets a copy of the volume as it was");
    else if ((ours || theirs) && !json_equal(ours, theirs))
        error_set(error, ENOEXEC, "the snapshot and the sandbox have different volumes");
    else
        return 0;
    return error_reason(error, ENOEXEC, "incompatible");
}

int rollback_check_fit(const json_t *machine, const json_t *record, bool disks_only, Error *error) {
    const json_t *saved = json_object_get(record, "machine");

    if (!disks_only && has_network_device(saved) != has_network_device(machine)) {
        error_set(error, ENOEXEC, "only one of the snapshot and the sandbox has a network device");
        return error_reason(error, ENOEXEC, "incompatible");
    }
    for (size_t i = 0; i < COUNT_OF(fixed_keys); i++) {
        Key key = fixed_keys[i].key;

        if (disks_only && !fixed_keys[i].binds_disks)
            continue;
        if (str_equal(value_of(saved, key), value_of(machine, key)))
            continue;
        error_set(error, ENOEXEC, "the snapshot is of a machine with %s=%.64s, and the sandbox has %s=%.64s",
                  key_name(key), value_of(saved, key), key_name(key), value_of(machine, key));
        return error_reason(error, ENOEXEC, "incompatible");
    }
    return check_volumes(machine, saved, error);
}
