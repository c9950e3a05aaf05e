#include "template.h"

#include <sys/mman.h>

#include "file.h"
#include "job-files.h"
#include "journal.h"
#include "paths.h"
#include "reader.h"
#include "shape.h"
#include "snapshot-store.h"
#include "template-cache.h"
#include "template-report.h"

#define PAGE (4 * KIB)

bool template_key_valid(const char *key) {
    return strlen(key) == SHAPE_KEY_SIZE - 1 && strspn(key, "0123456789abcdef") == SHAPE_KEY_SIZE - 1;
}

JobPath template_path(const char *key) {
    JobPath path;
    snprintf(path.text, sizeof path.text, SBX_TEMPLATES_DIR "/%s", key);
    return path;
}

/* The draft is beside the folder that the template's supervisor saves to. */
static JobPath draft_path(const char *name) {
    return job_path(SBX_TEMPLATES_DIR "/" SAVES_DIR, template_key(name), "");
}

/* Many jobs may ask at once. systemd merges their requests into one start of the unit. Each request is in its
 * job's own folder, which systemd removes even if the job is stopped while it waits. */
static int have_built(sd_bus *bus, Slot *slot, const char *key, const json_t *request, Error *error) {
    snprintf(slot->awaits, sizeof slot->awaits, "%c%s", TEMPLATE_MARK, key);
    int r = slot_write(slot);
    if (r < 0)
        return error_system(error, r, "cannot write to " SBX_JOBS_DIR);
    r = job_write_file(slot->name, JOB_AWAITED, 0600, request);
    if (r < 0)
        return error_system(error, r, "cannot write to " SBX_JOBS_DIR);

    JobPath unit = job_unit(slot->awaits);
    r = unit_run_job(bus, -1, "StartUnit", unit.text, NULL, error);
    if (r == 0)
        return error_set(error, EIO, "see journalctl -u %s", unit.text);
    return r;
}

/* A template that has lost a part is removed, so that it is built again. */
static int open_if_complete(const char *path) {
    auto_close int dir = dir_open(AT_FDCWD, path);
    if (dir < 0)
        return dir;
    /* Mark it as used first, so that no teardown removes it while this job copies from it. */
    (void)futimens(dir, NULL);
    PART_EACH (part, PARTS_OF_TEMPLATE)
        if (faccessat(dir, part_names[part], F_OK, 0) < 0) {
            (void)remove_tree(AT_FDCWD, path);
            return -ENOENT;
        }
    return take_fd(&dir);
}

static int open_or_build(sd_bus *bus, Slot *slot, const json_t *wanted, SavedGuest *ret, Error *error) {
    const char *key = json_get_text(wanted, "key", "");

    if (!template_key_valid(key))
        return error_set(error, EPROTO, "its key is not valid");
    ret->path = template_path(key);
    ret->dir = open_if_complete(ret->path.text);
    if (ret->dir >= 0)
        return 0;

    int r = have_built(bus, slot, key, json_object_get(wanted, "request"), error);
    if (r < 0)
        return r;
    ret->dir = open_if_complete(ret->path.text);
    if (ret->dir < 0)
        return error_system(error, ret->dir, "cannot open %s", ret->path.text);
    return 0;
}

void template_obtain(sd_bus *bus, Spec *spec, const json_t *wanted, SavedGuest *ret) {
    Error error = {0};

    if (open_or_build(bus, &spec->slot, wanted, ret, &error) >= 0) {
        spec->start_kind = START_TEMPLATE;
        return;
    }
    /* A boot gives the same sandbox, only later. If the guest is at fault, the boot also reports why. */
    journal_log(EVENT_WARNING, LOG_WARNING, NULL, "No template could be made, so the guest is booted: %s",
                error.message);
}

static int make_draft(const Spec *spec, SavedGuest *draft) {
    auto_close int saves = dir_open(AT_FDCWD, saves_path(spec->slot.name, "").text);

    draft->path = draft_path(spec->slot.name);
    int r = remove_tree(AT_FDCWD, draft->path.text);
    if (r < 0)
        return r;
    if (mkdir(draft->path.text, 0700) < 0)
        return -errno;
    draft->dir = dir_open(AT_FDCWD, draft->path.text);
    if (draft->dir < 0)
        return draft->dir;
    r = parts_take(saves, draft->dir, PARTS_OF_TEMPLATE);
    if (r < 0)
        return r;
    return posix_result(symlinkat(spec->image.path, draft->dir, TEMPLATE_IMAGE_LINK));
}

/* Turns the job into one that starts from the draft and runs `true`. */
static int rewrite_spec(const char *name) {
    auto_json json_t *spec = NULL;

    int r = job_read_file(name, JOB_SPEC, &spec);
    if (r < 0)
        return r;
    json_t *exec = json_object_get(json_object_get(spec, "settings"), key_name(KEY_EXEC));
    json_object_set_new(exec, "list", json_pack("[s]", "true"));
    json_object_set_new(spec, "source", json_integer(START_TEMPLATE));
    return job_write_file(name, JOB_SPEC, 0600, spec);
}

static int prepare_rehearsal(const char *name, Error *error) {
    ON_EXIT(saved_guest_done) SavedGuest draft = SAVED_GUEST_NONE;
    ON_EXIT(spec_done) Spec spec = {0};
    auto_json json_t *answer = NULL;

    int r = rewrite_spec(name);
    if (r < 0)
        return error_system(error, r, "cannot write to " SBX_JOBS_DIR);
    r = spec_read(name, &spec);
    if (r < 0)
        return error_system(error, r, "cannot read the template's settings");
    r = make_draft(&spec, &draft);
    if (r < 0)
        return error_system(error, r, "cannot write to " SBX_TEMPLATES_DIR);
    r = reader_call(template_drop_from_page_cache, draft.path.text, &answer, error);
    if (r < 0)
        return r;
    return job_files_create(&spec, &draft, NULL, error);
}

int template_rehearse(const char *name, const char *invocation) {
    Error error = {0};

    int r = prepare_rehearsal(name, &error);
    if (r < 0)
        journal_log(EVENT_REFUSED, LOG_ERR, NULL, "%s", error.message);
    return r;
}

/* A hole costs no read, so it does not count. */
static bool chunk_was_read(int memory, char *map, off_t offset) {
    /* A host with larger pages fills only the start. */
    unsigned char resident[TEMPLATE_CHUNK / PAGE] = {0};

    off_t data = lseek(memory, offset, SEEK_DATA);
    if (data < 0 || data >= offset + (off_t)TEMPLATE_CHUNK)
        return false;
    if (mincore(map + offset, TEMPLATE_CHUNK, resident) < 0)
        return false;
    return memchr(resident, 1, sizeof resident) != NULL;
}

static int find_working_set(int draft, Buffer *chunks) {
    struct stat st;
    int r = 0;

    auto_close int memory = openat(draft, part_names[PART_MEMORY], O_RDONLY | O_CLOEXEC);
    if (memory < 0 || fstat(memory, &st) < 0)
        return -errno;
    char *map = mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_SHARED, memory, 0);
    if (map == MAP_FAILED)
        return -errno;
    for (uint32_t chunk = 0; chunk < (uint64_t)st.st_size / TEMPLATE_CHUNK && r >= 0; chunk++)
        if (chunk_was_read(memory, map, (off_t)(chunk * TEMPLATE_CHUNK)))
            r = buffer_append(chunks, &chunk, sizeof chunk);
    (void)munmap(map, (size_t)st.st_size);
    return r;
}

static int publish(const char *name) {
    ON_EXIT(buffer_done) Buffer chunks = {0};
    auto_json json_t *report = NULL;

    auto_close int draft = dir_open(AT_FDCWD, draft_path(name).text);
    if (draft < 0)
        return draft;
    int r = find_working_set(draft, &chunks);
    if (r < 0)
        return r;
    r = file_replace(draft, TEMPLATE_WORKING_SET, 0644, buffer_data(&chunks), buffer_size(&chunks));
    if (r < 0)
        return r;

    /* A power cut may lose the rename, but it must never leave part of a template under its key. */
    r = dir_sync(draft);
    if (r < 0)
        return r;
    (void)futimens(draft, NULL);
    if (rename(draft_path(name).text, template_path(template_key(name)).text) < 0)
        return -errno;

    (void)reader_call(template_describe, (void *)name, &report, &(Error){0});
    journal_log(EVENT_TEMPLATE, LOG_INFO, NULL, "%s", json_get_text(report, "message", "Built a template."));
    return 0;
}

int template_publish(const char *name, const char *invocation) {
    int r = publish(name);
    if (r < 0)
        journal_log(EVENT_REFUSED, LOG_ERR, NULL, "Cannot write to " SBX_TEMPLATES_DIR ": %s", strerror(-r));
    return r;
}

void template_discard_draft(const char *name) {
    (void)remove_tree(AT_FDCWD, draft_path(name).text);
}
