/* Writes what the supervisor knows of its sandbox into a snapshot, and reads it back after a restore.
 *
 * The part `sandbox` is one JSON object. The part `executions` is the executions' files one after another,
 * and the object's member "files" is its index. Every later release must read both, so members are only
 * added.
 *
 * An imported snapshot is a user's own bytes, so what is read here gets no more trust than a request. */
#include "saved-state.h"

#include "channel-table.h"
#include "context-table.h"
#include "execution-history.h"
#include "execution-record.h"
#include "expiry.h"
#include "file.h"
#include "format.h"
#include "lost-executions.h"
#include "main-command.h"
#include "report.h"
#include "sandbox-labels.h"
#include "sandbox-spec.h"
#include "shell-table.h"
#include "update-request.h"
#include "usage-total.h"
#include "usage.h"

/* A ring and its header. */
#define SAVED_RING_SIZE_MAX (RING_SIZE + 4 * KIB)
#define SAVED_FILES_MAX ((FINISHED_KEPT_MAX + CHANNELS_MAX) * (size_t)STREAM_COUNT)
/* A file has this name in the record until it is complete. */
#define FILE_BEING_RESTORED ".restoring"

static uint64_t saved_file_size_max(Stream stream) {
    return stream == STREAM_REPORT ? REPORT_SIZE_MAX : SAVED_RING_SIZE_MAX;
}

/* Appends `size` bytes of `from`, beginning at `start`, to `to`. A report is too large to pass through the
 * supervisor's memory. */
static int append_bytes(int from, uint64_t start, uint64_t size, int to) {
    off_t end = lseek(to, 0, SEEK_END);
    if (end < 0)
        return -errno;
    if ((uint64_t)end + size > SNAPSHOT_EXECUTIONS_MAX)
        return -EFBIG;
    if (ftruncate(to, end + (off_t)size) < 0)
        return -errno;
    return file_copy_range(from, start, start + size, to, (uint64_t)end);
}

/* Writing */

typedef struct StateWriter {
    int executions_file;
    json_t *files, *channels, *finished;
} StateWriter;

/* Takes the value. */
static int append(json_t *array, json_t *value) {
    int r = json_array_append_new(array, value);

    return r < 0 ? -ENOMEM : 0;
}

static int save_file(const StateWriter *writer, uint32_t execution, Stream stream) {
    RunFileName name = run_file_name(execution, stream);
    struct stat st;

    /* A stream that stayed empty has no file. */
    auto_close int file = openat(sandbox_files()->run_data, name.text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno == ENOENT ? 0 : -errno;
    if (fstat(file, &st) < 0)
        return -errno;
    uint64_t size = (uint64_t)st.st_size;
    /* A restore would refuse the whole snapshot for such a file. */
    if (size > saved_file_size_max(stream))
        return 0;

    int r = append_bytes(file, 0, size, writer->executions_file);
    if (r < 0)
        return r;
    return append(writer->files, json_pack("{s:I,s:i,s:I}", "execution", (json_int_t)execution, "stream",
                                           stream, "size", (json_int_t)size));
}

static int save_files(const StateWriter *writer, uint32_t execution) {
    for (Stream stream = 0; stream < STREAM_COUNT; stream++) {
        int r = save_file(writer, execution, stream);
        if (r < 0)
            return r;
    }
    return 0;
}

static int save_finished_executions(const StateWriter *writer) {
    for (size_t i = 0; i < execution_history_count(); i++) {
        FinishedExecution finished = execution_history_at(i);

        int r = append(writer->finished, json_pack("{s:I,s:I}", "execution", (json_int_t)finished.id, "bytes",
                                                   (json_int_t)finished.bytes));
        if (r < 0)
            return r;
        r = save_files(writer, finished.id);
        if (r < 0)
            return r;
    }
    return 0;
}

static int save_channels(const StateWriter *writer, usec_t frozen_at) {
    CHANNEL_EACH (channel) {
        int r = append(writer->channels, channel_save(channel, frozen_at));
        if (r < 0)
            return r;
        if (!channel->execution)
            continue;
        r = save_files(writer, execution_id(channel->execution));
        if (r < 0)
            return r;
    }
    return 0;
}

static json_t *describe_sandbox(const StateWriter *writer, usec_t frozen_at) {
    const Spec *spec = sandbox_spec();
    SavedExpiry expiry = expiry_save(frozen_at);
    char nonce[33];

    /* It makes the snapshot's identity impossible to guess; see snapshot-identity.c. */
    if (text_random(nonce, sizeof nonce) < 0)
        return NULL;
    /* clang-format off */
    return json_pack("{s:s,s:o,s:o,s:b,s:I,s:I,s:I,s:I,s:I,s:O,s:O,s:O}",
        "nonce", nonce,
        "settings", settings_to_request(&spec->settings, SCOPE_WORKLOAD),
        "environment", json_from_strv(spec->settings.of[KEY_ENVIRONMENT].list),
        "has_secrets", spec->has_secrets,
        "last_channel", (json_int_t)channels_last_id(),
        "last_execution", (json_int_t)execution_history_last_id(),
        "main_execution", (json_int_t)main_command_running_id(),
        "ttl_left_usec", (json_int_t)expiry.ttl_left,
        "age_usec", (json_int_t)expiry.age,
        "channels", writer->channels,
        "finished", writer->finished,
        "files", writer->files);
    /* clang-format on */
}

int saved_state_write(SnapshotKind kind, usec_t frozen_at, int sandbox_file, int executions_file) {
    auto_json json_t *files = json_array(), *channels = json_array(), *finished = json_array();
    StateWriter writer = {executions_file, files, channels, finished};
    int r;

    /* A pause keeps the records of finished commands. A clone gets only the running ones. */
    if (kind == SNAPSHOT_PAUSED) {
        r = save_finished_executions(&writer);
        if (r < 0)
            return r;
    }
    r = save_channels(&writer, frozen_at);
    if (r < 0)
        return r;

    auto_json json_t *sandbox = describe_sandbox(&writer, frozen_at);
    if (kind == SNAPSHOT_PAUSED)
        json_object_set_new(sandbox, USAGE_SAVED, usage_total_measure());
    if (json_object_set_new(sandbox, "shells", shells_save()) < 0)
        return -ENOMEM;
    if (json_object_set_new(sandbox, "contexts", contexts_save()) < 0)
        return -ENOMEM;
    sandbox_labels_describe(sandbox);
    updates_save(sandbox);
    auto_free char *text = json_dumps(sandbox, JSON_COMPACT);
    if (!text)
        return -ENOMEM;
    return write_all(sandbox_file, text, strlen(text));
}

/* Reading */

static int read_sandbox_file(int fd, json_t **ret) {
    auto_free char *text = NULL;
    size_t size;

    int r = fd_read_all(fd, SNAPSHOT_SANDBOX_MAX, &text, &size);
    if (r < 0)
        return r;
    return json_parse_object(text, size, ret);
}

static int restore_file(int executions_file, uint64_t start, uint64_t size, const char *name) {
    int folder = sandbox_files()->run_data;

    auto_close int file = openat(folder, FILE_BEING_RESTORED, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (file < 0)
        return -errno;
    if (fchmod(file, 0644) < 0)
        return -errno;
    int r = append_bytes(executions_file, start, size, file);
    if (r < 0)
        return r;
    return posix_result(renameat(folder, FILE_BEING_RESTORED, folder, name));
}

/* Puts the files into this run's record. Their names are made from numbers, so they cannot lead out of it. */
static int restore_files(const json_t *index, int executions_file) {
    size_t count = MIN(json_array_size(index), SAVED_FILES_MAX);
    uint64_t end = 0;
    struct stat st;

    if (fstat(executions_file, &st) < 0)
        return -errno;
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = json_array_get(index, i);
        uint32_t execution = (uint32_t)json_get_number(entry, "execution", 0);
        uint64_t stream = json_get_number(entry, "stream", 0);
        uint64_t size = json_get_number(entry, "size", 0);
        uint64_t start = end;

        if (stream >= STREAM_COUNT || size > saved_file_size_max((Stream)stream))
            return -EBADMSG;
        end += size;
        if (end > MIN((uint64_t)st.st_size, SNAPSHOT_EXECUTIONS_MAX))
            return -EBADMSG;
        if (execution == 0)
            continue;
        int r = restore_file(executions_file, start, size, run_file_name(execution, (Stream)stream).text);
        if (r < 0)
            return r;
    }
    return 0;
}

static void restore_history(const json_t *finished) {
    for (size_t i = 0; i < json_array_size(finished); i++) {
        const json_t *entry = json_array_get(finished, i);
        uint64_t bytes = json_get_number(entry, "bytes", 0);

        execution_history_add((FinishedExecution){
            .id = (uint32_t)json_get_number(entry, "execution", 0),
            .bytes = (uint32_t)MIN(bytes, 2 * RING_SIZE + REPORT_SIZE_MAX),
        });
    }
}

static int restore_channels(const json_t *sandbox) {
    const json_t *channels = json_object_get(sandbox, "channels");

    for (size_t i = 0; i < json_array_size(channels); i++) {
        int r = channel_restore(json_array_get(channels, i));
        if (r < 0)
            return r;
    }
    shells_restore(json_object_get(sandbox, "shells"));
    contexts_restore(json_object_get(sandbox, "contexts"));
    channels_restore_last_id((uint32_t)json_get_number(sandbox, "last_channel", 0));
    return 0;
}

static int restore_executions(const json_t *sandbox, int executions_file) {
    json_t *channels = json_object_get(sandbox, "channels");

    int r = restore_files(json_object_get(sandbox, "files"), executions_file);
    if (r < 0)
        return r;
    restore_history(json_object_get(sandbox, "finished"));
    execution_history_set_last_id((uint32_t)json_get_number(sandbox, "last_execution", 0));

    if (spec_is_rollback(sandbox_spec()))
        lost_executions_note(channels, outcome_lost_to_rollback());
    else if (sandbox_spec()->disks_only)
        lost_executions_note(channels, outcome_lost_with_memory());
    else
        return restore_channels(sandbox);
    shells_restore_as_gone(json_object_get(sandbox, "shells"));
    contexts_restore(json_object_get(sandbox, "contexts"));
    return 0;
}

static int restore_state(int sandbox_file, int executions_file, Error *error) {
    auto_json json_t *sandbox = NULL;

    int r = read_sandbox_file(sandbox_file, &sandbox);
    if (r < 0)
        return error_system(error, r, "cannot read the saved sandbox's state");
    if (sandbox_spec()->start_kind == START_PAUSED)
        usage_total_take_over(json_object_get(sandbox, USAGE_SAVED));
    r = restore_executions(sandbox, executions_file);
    if (r < 0)
        return error_system(error, r, "cannot take over the saved sandbox's executions");
    r = sandbox_apply_saved_workload(json_object_get(sandbox, "settings"),
                                     json_object_get(sandbox, "environment"), error);
    if (r < 0)
        return r;
    r = updates_restore(sandbox, error);
    if (r < 0)
        return r;
    r = sandbox_labels_restore(sandbox, error);
    if (r < 0)
        return r;

    if (json_get_flag(sandbox, "has_secrets"))
        sandbox_note_secrets();
    /* In a clone, that command is one like any other. */
    if (sandbox_spec()->start_kind == START_PAUSED)
        main_command_restore((uint32_t)json_get_number(sandbox, "main_execution", 0));
    /* A clone is a new sandbox, with a TTL and an age of its own. */
    if (sandbox_spec()->start_kind == START_PAUSED)
        expiry_restore((SavedExpiry){
            .ttl_left = json_get_limit(sandbox, "ttl_left_usec", 0),
            .age = json_get_number(sandbox, "age_usec", 0),
        });
    return 0;
}

static int name_failure(int code, Error *error) {
    return error_reason(error, code, code == -ENOSPC ? "no_space" : "bad_snapshot");
}

int saved_state_read(int sandbox_file, int executions_file, Error *error) {
    int r = restore_state(sandbox_file, executions_file, error);
    if (r < 0)
        return name_failure(r, error);
    return 0;
}

/* Rolling back */

/* Gives the commands that ran in the snapshot new ids. Their old ones may have an ending by now, or, if the
 * snapshot is of another sandbox, belong to other commands. A file that is none of theirs gets the id 0. */
static void renumber_executions(json_t *snapshot) {
    json_t *channels = json_object_get(snapshot, "channels"), *entry;
    auto_json json_t *new_ids = json_object();
    size_t i;

    json_array_foreach (channels, i, entry) {
        uint64_t old_id = json_get_number(entry, "execution", 0);
        if (old_id == 0)
            continue;
        uint32_t id = execution_history_last_id() + 1;
        execution_history_set_last_id(id);
        json_object_set_new(new_ids, format_count(old_id).text, json_integer(id));
        json_object_set_new(entry, "execution", json_integer(id));
        /* As in a clone, the command must not wait for the writer or the reader that it once had. */
        json_object_del(entry, "takes_input");
        json_object_del(entry, "lossless");
        /* A retry of the request that started the command must find the first execution. */
        json_object_del(json_object_get(entry, "record"), "tag");
    }
    json_array_foreach (json_object_get(snapshot, "files"), i, entry) {
        uint64_t id = json_get_number(new_ids, format_count(json_get_number(entry, "execution", 0)).text, 0);
        json_object_set_new(entry, "execution", json_integer((json_int_t)id));
    }
}

/* A failure to write is ignored, as it is for any record of an execution that still runs. */
static void rewrite_record(const Channel *channel) {
    RunFileName name = run_file_name(execution_id(channel->execution), STREAM_IN);
    Outcome running = {.status = STATUS_RUNNING};

    auto_json json_t *record = outcome_to_json(&running, json_copy(execution_record(channel->execution)));
    (void)json_write_file(sandbox_files()->run_data, name.text, 0644, record);
}

/* The snapshot gives only what is in its guest: the commands that run there, and what it has seen. */
static int restore_guest_of_snapshot(int sandbox_file, int executions_file) {
    auto_json json_t *snapshot = NULL;

    int r = read_sandbox_file(sandbox_file, &snapshot);
    if (r < 0)
        return r;
    if (json_get_flag(snapshot, "has_secrets"))
        sandbox_note_secrets();
    if (sandbox_spec()->disks_only)
        return 0;

    renumber_executions(snapshot);
    r = restore_files(json_object_get(snapshot, "files"), executions_file);
    if (r < 0)
        return r;
    r = restore_channels(snapshot);
    if (r < 0)
        return r;
    /* The files of their records still have the old ids. */
    CHANNEL_EACH (channel)
        if (channel->execution)
            rewrite_record(channel);
    return 0;
}

int saved_state_read_for_rollback(int pause, int sandbox_file, int executions_file, Error *error) {
    if (pause < 0)
        return error_system(error, pause, "cannot open the paused sandbox");
    auto_close int paused_sandbox = openat(pause, part_names[PART_SANDBOX], O_RDONLY | O_CLOEXEC);
    auto_close int paused_executions = openat(pause, part_names[PART_EXECUTIONS], O_RDONLY | O_CLOEXEC);
    if (paused_sandbox < 0 || paused_executions < 0)
        return error_system(error, errno, "cannot open the paused sandbox");
    int r = saved_state_read(paused_sandbox, paused_executions, error);
    if (r < 0)
        return r;

    /* Such a pause has ended the commands already, and their clients have been told so. */
    if (snapshot_is_disks_only(pause))
        lost_executions_set_ending(outcome_lost_with_memory());

    r = restore_guest_of_snapshot(sandbox_file, executions_file);
    if (r < 0) {
        error_system(error, r, "cannot take over the snapshot's executions");
        return name_failure(r, error);
    }
    return 0;
}
