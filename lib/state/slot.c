#include "slot.h"

#include "file.h"
#include "lock-file.h"
#include "paths.h"

JobPath job_path(const char *base, const char *name, const char *file) {
    const char *separator = file[0] ? "/" : "";
    JobPath path;

    snprintf(path.text, sizeof path.text, "%s/%s" JOB_SUFFIX "%s%s", base, name, separator, file);
    return path;
}

int job_write_file(const char *name, const char *file, mode_t mode, const json_t *value) {
    auto_close int dir = dir_open(AT_FDCWD, job_path(SBX_JOBS_DIR, name, "").text);
    if (dir < 0)
        return dir;
    return json_write_file(dir, file, mode, value);
}

int job_read_file(const char *name, const char *file, json_t **ret) {
    return json_read_file(AT_FDCWD, job_path(SBX_JOBS_DIR, name, file).text, ret);
}

static bool is_job_or_template_name(const char *name) {
    return name_valid(job_is_template(name) ? template_key(name) : name);
}

JobPath job_unit(const char *name) {
    JobPath unit;
    snprintf(unit.text, sizeof unit.text, job_is_template(name) ? "sbx-template%s.service" : "sbx@%s.service",
             name);
    return unit;
}

JobPath job_file(const char *name) {
    JobPath path;
    snprintf(path.text, sizeof path.text, SBX_JOB_CONF_DIR "/%s.conf", name);
    return path;
}

bool job_name_from_entry(const char *entry, const char *suffix, char ret[static NAME_LENGTH_MAX + 1]) {
    const char *end = text_suffix(entry, suffix);
    if (!end || end - entry > NAME_LENGTH_MAX)
        return false;
    snprintf(ret, NAME_LENGTH_MAX + 1, "%.*s", (int)(end - entry), entry);
    return is_job_or_template_name(ret);
}

bool job_name_from_conf_entry(const char *folder, const char *entry, char ret[static NAME_LENGTH_MAX + 1]) {
    JobPath main_file;

    if (job_name_from_entry(entry, ".conf", ret))
        return true;
    if (!job_name_from_entry(entry, ".conf.d", ret))
        return false;
    snprintf(main_file.text, sizeof main_file.text, "%s/%s.conf", folder, ret);
    return access(main_file.text, F_OK) < 0;
}

int job_name_check(const char *name, Error *error) {
    if (name_valid(name))
        return 0;
    error_set(error, EINVAL, "'%.100s' is not a job's name; " NAME_RULE, name);
    return error_reason(error, EINVAL, "bad_request");
}

int slot_lock(void) {
    return lock_file_open(AT_FDCWD, SBX_ADMISSION_LOCK, LOCK_EX);
}

bool slot_is_sandbox(const Slot *slot) {
    return !slot->pooled && !job_is_template(slot->name);
}

int slot_write(const Slot *slot) {
    auto_json json_t *json =
        json_pack("{s:s,s:I,s:I,s:I,s:I,s:b,s:s,s:b,s:I}", "invocation", slot->invocation, "owner",
                  (json_int_t)slot->owner, "vmm_uid", (json_int_t)slot->vmm_uid, "memory",
                  (json_int_t)slot->memory, "disk", (json_int_t)slot->disk, "pooled", slot->pooled, "awaits",
                  slot->awaits, "for_anyone", slot->for_anyone, "ordinal", (json_int_t)slot->ordinal);
    return job_write_file(slot->name, JOB_SLOT, 0644, json);
}

int slot_read_in(const char *jobs, const char *name, Slot *ret) {
    auto_json json_t *json = NULL;

    if (!is_job_or_template_name(name))
        return -ENOENT;
    int r = json_read_file(AT_FDCWD, job_path(jobs, name, JOB_SLOT).text, &json);
    if (r < 0)
        return r;
    Slot slot = {
        .owner = (uid_t)json_get_number(json, "owner", 0),
        .vmm_uid = (uid_t)json_get_number(json, "vmm_uid", 0),
        .memory = json_get_number(json, "memory", 0),
        .disk = json_get_number(json, "disk", 0),
        .pooled = json_get_flag(json, "pooled"),
        .for_anyone = json_get_flag(json, "for_anyone"),
        .ordinal = json_get_number(json, "ordinal", 0),
    };
    snprintf(slot.name, sizeof slot.name, "%s", name);
    snprintf(slot.invocation, sizeof slot.invocation, "%s", json_get_text(json, "invocation", ""));
    snprintf(slot.awaits, sizeof slot.awaits, "%s", json_get_text(json, "awaits", ""));
    *ret = slot;
    return 0;
}

int slot_read(const char *name, Slot *ret) {
    return slot_read_in(SBX_JOBS_DIR, name, ret);
}

bool slot_is_current(const char *name, const char *invocation) {
    Slot slot;

    if (slot_read(name, &slot) < 0)
        return false;
    return str_equal(slot.invocation, invocation);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const Slot *)a)->name, ((const Slot *)b)->name);
}

int slot_list(Slot **ret) {
    ON_EXIT(buffer_done) Buffer list = {0};
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, SBX_JOBS_DIR);

    if (!stream && errno != ENOENT)
        return -errno;
    DIR_EACH (entry, stream) {
        char name[NAME_LENGTH_MAX + 1];
        Slot slot;

        if (!job_name_from_entry(entry->d_name, JOB_SUFFIX, name))
            continue;
        int r = slot_read(name, &slot);
        if (r == -ENOENT)
            continue;
        /* A slot that cannot be read must not pass for a free one. */
        if (r < 0)
            return r;
        if (buffer_append(&list, &slot, sizeof slot) < 0)
            return -ENOMEM;
    }
    size_t count = buffer_size(&list) / sizeof(Slot);
    qsort(buffer_data(&list), count, sizeof(Slot), compare_names);
    *ret = (Slot *)TAKE(list.memory);
    return (int)count;
}
