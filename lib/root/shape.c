#include "shape.h"

#include <sodium.h>

#include "arch.h"
#include "file.h"
#include "format.h"
#include "network.h"
#include "paths.h"
#include "vmm-version.h"
#include "volume.h"

/* With Network=, Allow= and Deny=, these are the settings that a saved guest keeps. */
static const Key machine_keys[] = {KEY_IMAGE,          KEY_VCPUS,     KEY_MEMORY,           KEY_DISK,
                                   KEY_DISK_BANDWIDTH, KEY_DISK_IOPS, KEY_NETWORK_BANDWIDTH};

int shape_key(json_t *value, const char *const *files, char ret[static SHAPE_KEY_SIZE]) {
    auto_json json_t *parts = json_pack("[o]", value);
    unsigned char hash[SHAPE_KEY_SIZE / 2];

    for (const char *const *file = files; parts && *file; file++) {
        struct stat st;
        if (stat(*file, &st) < 0)
            return -errno;
        /* The inode's number is left out, because an overlay file system changes it at each boot. */
        json_t *facts = json_pack("[o,I,I,I]", json_bytes(*file), (json_int_t)st.st_size,
                                  (json_int_t)st.st_ctim.tv_sec, (json_int_t)st.st_ctim.tv_nsec);
        if (json_array_append_new(parts, facts) < 0)
            return -ENOMEM;
    }
    auto_free char *text = json_dumps(parts, JSON_COMPACT | JSON_SORT_KEYS);
    if (!text)
        return -ENOMEM;
    crypto_generichash(hash, sizeof hash, (const unsigned char *)text, strlen(text), NULL, 0);
    sodium_bin2hex(ret, SHAPE_KEY_SIZE, hash, sizeof hash);
    return 0;
}

static json_t *value_in_force(const Settings *settings, Key key) {
    const Setting *setting = &settings->of[key];

    if (key == KEY_IMAGE)
        return json_string(setting->text);
    if (setting->number == FOREVER)
        return json_string("infinity");
    if (key == KEY_VCPUS)
        return json_string(format_milli(setting->number).text);
    return json_string(format_count(setting->number).text);
}

static bool applies(Key key, const char *network) {
    return key != KEY_NETWORK_BANDWIDTH || !str_equal(network, "none");
}

json_t *shape_settings(const Settings *settings) {
    const char *network = settings->of[KEY_NETWORK].text;
    auto_json json_t *json = network_to_json(settings);

    for (size_t i = 0; i < COUNT_OF(machine_keys); i++) {
        Key key = machine_keys[i];
        if (!applies(key, network))
            continue;
        if (json_object_set_new(json, key_name(key), value_in_force(settings, key)) < 0)
            return NULL;
    }
    return TAKE(json);
}

static int describe_volume_drives(const Spec *spec, json_t *machine) {
    char drives[VOLUME_MOUNTS_MAX + 1] = "";

    if (!spec->volumes)
        return 0;
    for (size_t i = 0; i < MIN(json_array_size(spec->volumes), VOLUME_MOUNTS_MAX); i++)
        drives[i] = attachment_drive_is_writable(json_array_get(spec->volumes, i)) ? 'w' : 'r';
    return json_object_set_new(machine, MACHINE_VOLUME_DRIVES, json_string(drives));
}

int shape_describe(const Spec *spec, json_t **ret, Error *error) {
    Processor cpu = arch_processor();
    VmmVersion version;

    int r = vmm_version_find(spec->vmm, &version, error);
    if (r < 0)
        return r;
    json_t *features = json_array();
    for (size_t i = 0; i < COUNT_OF(cpu.features); i++)
        json_array_append_new(features, json_integer(cpu.features[i]));

    json_t *machine = json_pack(
        "{s:o,s:s,s:s,s:s,s:b,s:s,s:o,s:i,s:b,s:b}", "settings", shape_settings(&spec->settings),
        "architecture", SBX_ARCHITECTURE, "vmm", spec->vmm->name, "vmm_version", version.text, "emulated",
        (int)spec->settings.of[KEY_EMULATE].number, "cpu", cpu.model, "cpu_features", features,
        "link_version", LINK_VERSION, "cpu_masked", !spec->has_unmasked_cpu, "balloon", !spec->lacks_balloon);
    if (!machine || describe_volume_drives(spec, machine) < 0) {
        json_decref(machine);
        return error_oom(error);
    }
    *ret = machine;
    return 0;
}

static bool same_value(Key key, const Setting *a, const Setting *b) {
    if (key == KEY_IMAGE)
        return str_equal(a->text, b->text);
    return a->number == b->number;
}

static int adopt_key(Settings *settings, Key key, const char *text, Error *error) {
    ON_EXIT(settings_done) Settings saved = {0};

    int r = settings_set(&saved, key, text, "the snapshot", error);
    if (r < 0 || text[0] == '\0') {
        error_set(error, EBADMSG, "its record has no valid %s=", key_name(key));
        return error_reason(error, EBADMSG, "bad_snapshot");
    }
    if (settings->of[key].asked && !same_value(key, &settings->of[key], &saved.of[key])) {
        error_set(error, EINVAL, "a snapshot keeps the machine that it was made of; leave this out");
        return settings_blame(settings, key, EINVAL, error);
    }
    return settings_set(settings, key, text, "the snapshot", error);
}

int shape_adopt(Settings *settings, const json_t *machine, Error *error) {
    const json_t *saved = json_object_get(machine, "settings");
    const char *network = json_get_text(saved, key_name(KEY_NETWORK), "");

    for (size_t i = 0; i < COUNT_OF(machine_keys); i++) {
        Key key = machine_keys[i];
        if (!applies(key, network))
            continue;
        int r = adopt_key(settings, key, json_get_text(saved, key_name(key), ""), error);
        if (r < 0)
            return r;
    }
    int r = network_adopt_denied(settings, json_get_text(saved, key_name(KEY_DENY), ""), error);
    if (r < 0)
        return r;
    return network_adopt(settings, network, json_get_text(saved, key_name(KEY_ALLOW), ""), error);
}

/* Both VMMs keep the format of their state within a minor release, and promise no more. */
static bool same_series(const char *a, const char *b) {
    size_t length = strcspn(a, ".");

    if (a[length] == '.')
        length += 1 + strcspn(a + length + 1, ".");
    return strncmp(a, b, length) == 0 && (b[length] == '.' || b[length] == '\0');
}

static bool has_features(const json_t *saved, const json_t *here) {
    for (size_t i = 0; i < json_array_size(saved); i++)
        if (json_integer_value(json_array_get(saved, i)) & ~json_integer_value(json_array_get(here, i)))
            return false;
    return true;
}

int shape_check_resumable(const json_t *saved, const json_t *here, Error *error) {
    const char *vmm = json_get_text(saved, "vmm", "?");
    const char *version = json_get_text(saved, "vmm_version", "?");
    const char *cpu = json_get_text(saved, "cpu", "?");
    const char *our_vmm = json_get_text(here, "vmm", "");
    const char *our_version = json_get_text(here, "vmm_version", "");
    const char *our_cpu = json_get_text(here, "cpu", "");
    bool emulated = json_get_flag(saved, "emulated");

    if (!str_equal(vmm, our_vmm) || !same_series(version, our_version))
        error_set(error, ENOEXEC, "it was saved by %.32s %.32s, and this host runs %s %s", vmm, version,
                  our_vmm, our_version);
    else if (emulated != json_get_flag(here, "emulated"))
        error_set(error, ENOEXEC, "it was saved with Emulate=%s, and this host has the opposite",
                  emulated ? "yes" : "no");
    else if (!str_equal(cpu, our_cpu))
        error_set(error, ENOEXEC, "it was saved on a CPU of %.64s, and this host's is of %s", cpu, our_cpu);
    else if (!emulated &&
             !has_features(json_object_get(saved, "cpu_features"), json_object_get(here, "cpu_features")))
        error_set(error, ENOEXEC, "this host's CPU lacks features that the saved guest had");
    else if (json_get_number(saved, "link_version", 0) != LINK_VERSION)
        error_set(error, ENOEXEC, "the agent in it is from a release of sbx that this one cannot talk to");
    else
        return 0;
    return error_reason(error, ENOEXEC, "incompatible");
}
