/* Copies files into and out of a sandbox, as tree streams that the supervisor relays without reading them.
 *
 * The supervisor answers a copy twice. The first message says that the copy has begun. The second comes after
 * the stream, and says how the guest's process ended. The requests are named from the guest's point of view:
 * in "send" the guest sends. */
#include "client-files.h"

#include "client-link.h"
#include "format.h"
#include "link-features.h"
#include "released-errno.h"
#include "text.h"

/* This is longer than the supervisor's own limit on a transfer. */
#define TRANSFER_TIMEOUT (HOUR + MINUTE)
#define SKIPPED_NOTE_MAX 600

typedef struct CopyRequest {
    const char *verb;
    const char *path;     /* In the guest. */
    const char *top_name; /* What the guest calls the copy if `path` is a folder. NULL is the same as "". */
    bool make_parents;
    const char *user;
} CopyRequest;

typedef struct Upload {
    Connection *connection;
    json_t *last_message; /* It is set once the guest has ended the copy. */
    Error *error;
} Upload;

json_t *client_report_files(const TreeReport *report, const Error *failure, bool salvaged) {
    const char *verb = salvaged ? "Salvaged" : "Copied";
    const char *noun = report->files == 1 ? "file" : "files";
    const char *source =
        salvaged ? " from the disk of the dead VM; its last seconds of work may be missing" : "";
    char failure_note[sizeof(Error)] = "";
    char skipped_note[SKIPPED_NOTE_MAX] = "";
    Error summary;

    if (failure)
        snprintf(failure_note, sizeof failure_note, " Not all arrived: %s.", failure->message);
    if (report->skipped > 0)
        snprintf(skipped_note, sizeof skipped_note, " Left out %" PRIu64 ", the first being %s.",
                 report->skipped, report->first_skipped.message);
    /* error_set() cuts the text to size, and keeps it valid UTF-8. */
    error_set(&summary, 0, "%s %" PRIu64 " %s (%s)%s.%s%s", verb, report->files, noun,
              format_size(report->bytes).text, source, failure_note, skipped_note);

    uint64_t left_out = report->skipped + report->too_large;
    return json_pack("{s:b,s:b,s:I,s:I,s:I,s:s}", "complete", !failure, "salvaged", salvaged, "files",
                     (json_int_t)report->files, "bytes", (json_int_t)report->bytes, "skipped",
                     (json_int_t)left_out, "message", summary.message);
}

static int begin_copy(Connection *connection, const CopyRequest *copy, json_t **ret_reply, Error *error) {
    json_t *path = json_bytes(copy->path);
    json_t *name = json_bytes(copy->top_name ?: "");

    connection->guest_errno = 0;
    json_t *arguments = json_pack("{s:o,s:o,s:s*,s:b,s:b}", "path", path, "name", name, "user", copy->user,
                                  "parents", copy->make_parents, "extended", true);
    if (!arguments)
        return error_oom(error);
    return client_call(connection, copy->verb, arguments, CALL_TIMEOUT, ret_reply, error);
}

static int find_guest_errno(const json_t *record, const Outcome *outcome) {
    const char *reason = outcome->why.reason;

    if (outcome->status != STATUS_FAILED)
        return 0;
    /* These failures come before the copy begins, so their errno says nothing about the caller's path. */
    if (str_equal(reason, "bad_directory") || str_equal(reason, "unknown_user"))
        return 0;
    if (!json_is_integer(json_object_get(record, "errno")))
        return released_errno_from_message(outcome->why.message);

    uint64_t number = json_get_number(record, "errno", 0);
    return number <= LINK_ERRNO_MAX ? (int)number : 0;
}

/* Returns 0 if the copy's last message says that the guest's process succeeded. */
static int check_guest_outcome(Connection *connection, const json_t *last_message, Error *error) {
    const json_t *record = json_object_get(last_message, "outcome");
    Outcome outcome = outcome_from_json(record);

    if (outcome.status == STATUS_EXITED && outcome.exit_code == 0)
        return 0;
    if (outcome.status == STATUS_VANISHED)
        return client_gone(error);

    connection->guest_errno = find_guest_errno(record, &outcome);
    error_set(error, EIO, "in the sandbox: %s", outcome.why.message);
    return error_reason(error, EIO, "copy_failed");
}

void client_abort_download(Connection *connection) {
    link_send(&connection->link, FRAME_KILL, 0, 0, NULL, 0);
    if (client_await_reply(connection, CALL_TIMEOUT, NULL, &(Error){0}) < 0)
        link_done(&connection->link);
}

static int unpack_frame(Connection *connection, const Frame *frame, DeletionList *deletions,
                        TreeUnpacker *unpacker, Error *error) {
    /* Return the credit first, so that the guest goes on sending while these bytes are written. */
    link_send_credit(&connection->link, 0, frame->stream, frame->size);
    (void)link_flush(&connection->link);
    if (frame->stream != STREAM_OUT)
        return 0;

    int r = deletions ? (int)deletions_receive(deletions, frame->payload, frame->size, error) : 0;
    if (r >= 0)
        r = tree_unpacker_feed(unpacker, frame->payload + r, frame->size - (size_t)r, error);
    if (r < 0)
        client_abort_download(connection);
    return r;
}

static int finish_download(Connection *connection, const Frame *frame, TreeUnpacker *unpacker, Error *error) {
    auto_json json_t *last_message = NULL;

    int r = client_parse_reply(frame, &last_message, error);
    if (r < 0)
        return r;
    r = check_guest_outcome(connection, last_message, error);
    if (r < 0)
        return r;

    /* The guest reports an unreadable entry of a folder in the stream, and its process still succeeds. */
    const TreeReport *report = tree_unpacker_report(unpacker);
    r = tree_unpacker_finish(unpacker, error);
    if (r == -EIO && report->first_failed_at_sender)
        connection->guest_errno = report->first_failed_errno;
    return r;
}

int client_download(Connection *connection, DeletionList *deletions, TreeUnpacker *unpacker, Error *error) {
    for (;;) {
        Frame frame;

        int r = client_next_frame(connection, &frame, error);
        if (r < 0)
            return r;
        if (r == 0)
            r = client_pump(connection, TRANSFER_TIMEOUT, error);
        else if (frame.type == FRAME_DATA)
            r = unpack_frame(connection, &frame, deletions, unpacker, error);
        else if (frame.type == FRAME_MESSAGE)
            return finish_download(connection, &frame, unpacker, error);
        if (r < 0)
            return r;
    }
}

uint64_t client_guest_files_max(uint64_t disk_bytes) {
    return 2 * disk_bytes + GIB;
}

TreeRules client_rules_for_results(uint64_t disk_bytes) {
    /* Results can be larger than the disk only through sparse files or hard links, with which a guest could
     * fill the host's disk. The mask keeps other users from writing to a result. */
    return (TreeRules){
        .size_max = disk_bytes,
        .mode_mask = 0755,
        .dropped_max = client_guest_files_max(disk_bytes),
        .skips_parts = true,
    };
}

/* Inside a folder, such an entry is only a warning. If it is all that was asked for, the copy has failed. */
static int refuse_special_file(const char *path, Error *error) {
    error_set(error, EINVAL, "cannot copy %s: it is a device, FIFO or socket", path);
    return error_reason(error, EINVAL, "copy_failed");
}

/* The agent of release 0.1.0 believes a file's size, and so sends the files of /proc as empty. */
static int download_path(Connection *connection, const char *from, const json_t *start,
                         TreeUnpacker *unpacker, Error *error) {
    const TreeReport *report = tree_unpacker_report(unpacker);

    int r = client_download(connection, NULL, unpacker, error);
    if (r < 0)
        return r;
    if (json_get_flag(start, "extended") || !text_after(from, "/proc/") || report->bytes > 0)
        return 0;
    error_set(
        error, EREMOTE,
        "cannot read %s, because the sandbox was started or saved by an older version of sbx; run cat in "
        "the sandbox instead",
        from);
    return error_reason(error, EREMOTE, "old_agent");
}

int client_copy_out(Connection *connection, const char *from, const char *to, const char *user,
                    json_t **ret_report, Error *error) {
    ON_EXIT(tree_unpacker_free) TreeUnpacker *unpacker = NULL;
    auto_json json_t *start = NULL;
    char name[NAME_MAX + 1];

    int r = begin_copy(connection, &(CopyRequest){.verb = "send", .path = from, .user = user}, &start, error);
    if (r < 0)
        return r;

    uint64_t size_max = client_guest_files_max(json_get_number(start, "disk_bytes", 0));
    TreeRules rules = {.size_max = size_max, .mode_mask = 0777, .dropped_max = size_max};
    tree_top_name(from, name);
    r = tree_unpacker_new_at(to, name, &rules, &unpacker, error);
    if (r < 0)
        return error_reason(error, r, "copy_failed");

    r = download_path(connection, from, start, unpacker, error);
    if (r == -ESHUTDOWN || r == -EINTR)
        return r;
    if (r < 0)
        return error_reason(error, r, "copy_failed");

    const TreeReport *report = tree_unpacker_report(unpacker);
    if (report->top_skipped)
        return refuse_special_file(from, error);
    *ret_report = client_report_files(report, NULL, false);
    return 0;
}

int client_receive_tree(Connection *connection, const char *from, const char *user, TreeUnpacker *unpacker,
                        Error *error) {
    auto_json json_t *start = NULL;

    int r = begin_copy(connection, &(CopyRequest){.verb = "send", .path = from, .user = user}, &start, error);
    if (r < 0)
        return r;
    return download_path(connection, from, start, unpacker, error);
}

/* Handles one frame or some credit that has arrived. It waits only if there was neither. */
static int upload_step(Upload *upload) {
    Connection *connection = upload->connection;
    uint32_t in_flight_before = connection->input_in_flight;
    Frame frame;

    int r = client_next_frame(connection, &frame, upload->error);
    if (r < 0)
        return r;
    if (r > 0 && frame.type == FRAME_MESSAGE)
        return client_parse_reply(&frame, &upload->last_message, upload->error);
    if (r > 0 || connection->input_in_flight != in_flight_before)
        return 0;
    return client_pump(connection, TRANSFER_TIMEOUT, upload->error);
}

static int upload_sink(const void *data, size_t size, void *userdata) {
    Upload *upload = userdata;
    Connection *connection = upload->connection;

    while (!upload->last_message && LINK_WINDOW - connection->input_in_flight < size) {
        int r = upload_step(upload);
        if (r < 0)
            return r;
    }
    if (upload->last_message)
        return -EPIPE;

    connection->input_in_flight += (uint32_t)size;
    link_send(&connection->link, FRAME_DATA, 0, STREAM_IN, data, size);
    (void)link_flush(&connection->link);
    return 0;
}

static int send_stream(Upload *upload, TreeWriter *writer, TreeProducer produce, void *userdata) {
    int r = produce(writer, userdata, upload->error);
    if (r < 0)
        return r;

    link_send(&upload->connection->link, FRAME_EOF, 0, STREAM_IN, NULL, 0);
    while (!upload->last_message) {
        r = upload_step(upload);
        if (r < 0)
            return r;
    }
    return 0;
}

static int upload_tree(Connection *connection, const CopyRequest *copy, TreeProducer produce, void *userdata,
                       json_t **ret_report, Error *error) {
    Upload upload = {.connection = connection, .error = error};
    auto_json json_t *start = NULL;

    auto_free TreeWriter *writer = calloc(1, sizeof *writer);
    if (!writer)
        return error_oom(error);
    writer->sink = upload_sink;
    writer->userdata = &upload;

    int r = begin_copy(connection, copy, &start, error);
    if (r < 0)
        return r;
    writer->extended = json_get_flag(start, "extended");
    int sent = send_stream(&upload, writer, produce, userdata);

    /* If the guest ended the copy early, its outcome explains more than the producer's -EPIPE. */
    auto_json json_t *last_message = upload.last_message;
    if (last_message)
        r = check_guest_outcome(connection, last_message, error);
    if (r < 0)
        return r;
    if (sent < 0 && last_message)
        return error_set(error, EIO, "the sandbox ended the copy before it had all of the files");
    if (sent < 0)
        return sent;
    *ret_report = client_report_files(&writer->report, NULL, false);
    return 0;
}

typedef struct LocalSource {
    const char *path;
    bool is_folder;
} LocalSource;

static int produce_from_path(TreeWriter *writer, void *userdata, Error *error) {
    const LocalSource *source = userdata;

    /* One file is written as cp(1) writes it. A folder's files replace what has their names, because writing
     * through the links of an older copy could put one file's content into another. */
    if (!source->is_folder)
        writer->file_flags = TREE_IN_PLACE | TREE_KEEP_MODE;
    writer->hard_links = true;
    return tree_pack(source->path, writer, error);
}

static int inspect_source(const char *path, LocalSource *ret, Error *error) {
    struct stat st;

    if (access(path, R_OK) < 0 || stat(path, &st) < 0) {
        int r = error_system(error, errno, "cannot read %s", path);
        return error_reason(error, r, "copy_failed");
    }
    if (!S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode))
        return refuse_special_file(path, error);
    *ret = (LocalSource){.path = path, .is_folder = S_ISDIR(st.st_mode)};
    return 0;
}

int client_copy_in(Connection *connection, const char *from, const char *to, const char *user,
                   json_t **ret_report, Error *error) {
    char name[NAME_MAX + 1];
    LocalSource source;

    /* Check the source first, or a copy that cannot work would still leave a new folder in the guest. */
    connection->guest_errno = 0;
    int r = inspect_source(from, &source, error);
    if (r < 0)
        return r;

    tree_top_name(from, name);
    CopyRequest copy = {.verb = "receive", .path = to, .top_name = name, .user = user};
    return upload_tree(connection, &copy, produce_from_path, &source, ret_report, error);
}

int client_send_tree(Connection *connection, const char *to, const char *user, TreeProducer produce,
                     void *userdata, json_t **ret_report, Error *error) {
    CopyRequest copy = {.verb = "receive", .path = to, .make_parents = true, .user = user};

    return upload_tree(connection, &copy, produce, userdata, ret_report, error);
}
