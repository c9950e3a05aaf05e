#include "guest-volumes.h"

#include "agent-features.h"
#include "agent-link.h"
#include "disk-trim.h"
#include "file.h"
#include "journal.h"
#include "sandbox-spec.h"
#include "save.h"
#include "volume-use.h"

typedef enum Flush {
    FLUSH_NOT_NEEDED,
    FLUSH_UNDER_WAY,
    FLUSH_DONE,
    FLUSH_FAILED,
} Flush;

static struct {
    Flush flush;
    bool is_trimming;   /* The flush is done, and the VMM lives on for the last pass of disk-trim.h. */
    bool is_frozen;     /* The agent has answered FREEZE, and has not been sent THAW since. */
    bool freeze_failed; /* That answer was a failure. */
} volumes;

/* A template's drives are placeholders, which it neither mounts nor saves. */
static const json_t *attachments(void) {
    return sandbox_is_template() ? NULL : sandbox_spec()->volumes;
}

static void warn_about_copy(const json_t *attachment) {
    journal_log(
        EVENT_WARNING, LOG_NOTICE, NULL,
        "The last writer of the volume %s was cut off, so this sandbox reads a copy of it. That stops "
        "once a sandbox has had the volume for writing, and has ended in order.",
        json_get_text(attachment, "name", ""));
}

int guest_volumes_add_to_claim(Fields *claim, Error *error) {
    const json_t *attachment;
    size_t i;

    if (!attachments())
        return 0;
    int r = agent_require_feature(LINK_FEATURE_VOLUMES, error);
    if (r < 0)
        return r;
    json_array_foreach (attachments(), i, attachment) {
        bool read_only = json_get_flag(attachment, "read_only");
        char field[VOLUME_PATH_MAX + 4];

        snprintf(field, sizeof field, "%s:%s", read_only ? "ro" : "rw",
                 json_get_text(attachment, "path", ""));
        fields_add(claim, "volume", field);
        if (read_only && json_get_flag(attachment, "private") && !sandbox_spec()->has_saved_volumes)
            warn_about_copy(attachment);
    }
    return 0;
}

void guest_volumes_describe(json_t *sandbox) {
    if (attachments())
        json_object_set_new(sandbox, MACHINE_VOLUMES, json_deep_copy(attachments()));
    if (volumes.flush == FLUSH_DONE || volumes.flush == FLUSH_FAILED)
        json_object_set_new(sandbox, "volumes_flushed", json_boolean(volumes.flush == FLUSH_DONE));
}

uint64_t guest_volumes_size(void) {
    uint64_t size = 0;

    for (size_t i = 0; i < json_array_size(attachments()); i++)
        size += json_get_number(json_array_get(attachments(), i), "size_bytes", 0);
    return size;
}

/* Saving */

/* A pause keeps the volume itself. */
static bool needs_copy(const json_t *attachment, SnapshotKind kind) {
    if (attachment_writes_volume(attachment))
        return kind != SNAPSHOT_PAUSED;
    return json_get_flag(attachment, "private");
}

uint64_t guest_volumes_save_size(SnapshotKind kind) {
    const json_t *attachment;
    uint64_t size = 0;
    struct stat st;
    size_t i;

    json_array_foreach (attachments(), i, attachment)
        if (needs_copy(attachment, kind) && fstat(sandbox_files()->volumes[i], &st) == 0)
            size += (uint64_t)st.st_blocks * S_BLKSIZE;
    return size;
}

static int save_copy(size_t index, uint64_t size) {
    const JobFiles *files = sandbox_files();

    auto_close int copy =
        openat(files->saves, volume_drive_name(index).text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (copy < 0)
        return -errno;
    if (ftruncate(copy, (off_t)size) < 0)
        return -errno;
    return file_copy_range(files->volumes[index], 0, size, copy, 0);
}

int guest_volumes_save(SnapshotKind kind) {
    const json_t *attachment;
    size_t i;

    json_array_foreach (attachments(), i, attachment) {
        if (!needs_copy(attachment, kind))
            continue;
        int r = save_copy(i, json_get_number(attachment, "size_bytes", 0));
        if (r < 0)
            return r;
    }
    return 0;
}

void guest_volumes_remove_saved(void) {
    for (size_t i = 0; i < json_array_size(attachments()); i++)
        (void)unlinkat(sandbox_files()->saves, volume_drive_name(i).text, 0);
}

/* Ending */

static bool writes_any_volume(void) {
    for (size_t i = 0; i < json_array_size(attachments()); i++)
        if (attachment_writes_volume(json_array_get(attachments(), i)))
            return true;
    return false;
}

static void fail_flush(const char *cause) {
    volumes.flush = FLUSH_FAILED;
    journal_log(EVENT_WARNING, LOG_WARNING, NULL,
                "Its volumes keep what the guest had synced, and may lack later writes: %.200s.", cause);
}

void guest_volumes_on_frozen(const Frame *done) {
    const char *failure = frame_field(done, "error", NULL);

    volumes.is_frozen = true;
    volumes.freeze_failed = failure != NULL;
    if (volumes.flush != FLUSH_UNDER_WAY)
        return;
    if (failure)
        fail_flush(failure);
    else
        volumes.flush = FLUSH_DONE;
}

void guest_volumes_on_thaw(void) {
    volumes.is_frozen = false;
}

static void order_last_freeze(void) {
    Fields order = {0};

    fields_add_number(&order, "patience", setting_number(KEY_AGENT_TIMEOUT) / 4);
    fields_add_number(&order, "last", 1);
    agent_send_fields(FRAME_FREEZE, 0, &order);
}

bool guest_volumes_begin_flush(const Outcome *ending, bool was_running) {
    /* A start that wants one of the volumes then waits, where it would be refused. */
    if (attachments())
        (void)save_make_mark(MARK_ENDING);
    if (!was_running || !writes_any_volume())
        return false;

    if (volumes.is_frozen) {
        if (volumes.freeze_failed)
            fail_flush("the sandbox ended during a save that had failed");
        else
            volumes.flush = FLUSH_DONE;
        return false;
    }
    if (str_equal(ending->why.reason, "vm_died")) {
        fail_flush("its VM died");
        return false;
    }
    /* A save has sent the order already. */
    if (save_phase() != SAVE_FREEZING)
        order_last_freeze();
    volumes.flush = FLUSH_UNDER_WAY;
    return true;
}

bool guest_volumes_begin_trim(void (*on_done)(void)) {
    if (volumes.flush != FLUSH_DONE || volumes.is_trimming)
        return false;
    volumes.is_trimming = disk_trim_begin_last(on_done);
    return volumes.is_trimming;
}

bool guest_volumes_are_flushing(void) {
    return volumes.flush == FLUSH_UNDER_WAY || volumes.is_trimming;
}

void guest_volumes_end_flush(void) {
    volumes.is_trimming = false;
    if (volumes.flush == FLUSH_UNDER_WAY)
        fail_flush("its guest did not finish writing to them");
}

bool guest_volumes_flush_failed(void) {
    return volumes.flush == FLUSH_FAILED;
}

void guest_volumes_done(void) {
    volumes.flush = FLUSH_NOT_NEEDED;
    volumes.is_trimming = false;
    volumes.is_frozen = false;
}
