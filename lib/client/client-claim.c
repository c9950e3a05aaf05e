/* Claims a sandbox with three requests: configure, then workspace if there is one, and then claim. */
#include "client-claim.h"

#include <endian.h>

#include "client-link.h"
#include "file.h"
#include "format.h"
#include "paths.h"
#include "process.h"

/* This is longer than the supervisor's BootTimeout=, which is an hour at most. */
#define CLAIM_TIMEOUT (HOUR + MINUTE)

/* The payload of a DATA frame of the request "workspace". */
typedef struct DiskPiece {
    uint64_t offset; /* It is little-endian. */
    uint8_t data[LINK_CHUNK];
} DiskPiece;

int client_temporary_file(Error *error) {
    const char *folder = secure_getenv("TMPDIR") ?: "/var/tmp";

    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(error, errno, "cannot make a temporary file in %s; set TMPDIR to another folder",
                            folder);
    return fd;
}

/* Makes a disk image of the folder, and returns its descriptor. The client does this with its own rights, so
 * that root never opens a path that a caller named. `shape` is the supervisor's reply to "configure". */
static int bake(const char *folder, const json_t *shape, Error *error) {
    Formatted uid = format_count(json_get_number(shape, "uid", 0));
    Formatted gid = format_count(json_get_number(shape, "gid", 0));
    off_t size = (off_t)json_get_number(shape, "disk_bytes", 0);
    auto_free char *output = NULL;

    auto_close int disk = client_temporary_file(error);
    if (disk < 0)
        return disk;
    if (ftruncate(disk, size) < 0)
        return error_system(error, errno, "cannot make a temporary disk; set TMPDIR to another folder");

    int r =
        process_run((char *[]){SBX_BAKE, "folder", (char *)folder, uid.text, gid.text, NULL}, disk, &output);
    if (r != 0) {
        const char *cause = output && output[0] ? output : "baking it was cut short";

        error_set(error, EINVAL, "--workspace %s: %s", folder, cause);
        return error_reason(error, EINVAL, "bad_workspace");
    }
    return take_fd(&disk);
}

static int send_queued(Connection *connection, Error *error) {
    while (link_pending(&connection->link)) {
        int r = client_pump(connection, CALL_TIMEOUT, error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int send_extent(Connection *connection, int disk, uint64_t offset, uint64_t size, Error *error) {
    uint64_t end = offset + size;
    DiskPiece piece;

    while (offset < end) {
        ssize_t n = pread(disk, piece.data, MIN(end - offset, sizeof piece.data), (off_t)offset);
        if (n <= 0)
            return error_system(error, n < 0 ? errno : EIO, "cannot read the baked workspace");

        piece.offset = htole64(offset);
        link_send(&connection->link, FRAME_DATA, 0, STREAM_IN, &piece, sizeof piece.offset + (size_t)n);
        int r = send_queued(connection, error);
        if (r < 0)
            return r;
        offset += (uint64_t)n;
    }
    return 0;
}

/* Most of the disk is holes, which are not sent. */
static int send_disk(Connection *connection, int disk, Error *error) {
    uint64_t offset = 0;

    for (;;) {
        uint64_t size = 0;

        int r = file_next_extent(disk, &offset, &size);
        if (r < 0)
            return error_system(error, r, "cannot read the baked workspace");
        if (r == 0)
            return 0;
        r = send_extent(connection, disk, offset, size, error);
        if (r < 0)
            return r;
        offset += size;
    }
}

static int send_workspace(Connection *connection, const char *folder, const json_t *shape, Error *error) {
    auto_close int disk = bake(folder, shape, error);
    if (disk < 0)
        return disk;

    client_request(connection, "workspace", NULL);
    int r = send_disk(connection, disk, error);
    if (r < 0)
        return r;
    link_send(&connection->link, FRAME_EOF, 0, STREAM_IN, NULL, 0);
    return client_await_reply(connection, CALL_TIMEOUT, NULL, error);
}

int client_claim(Connection *connection, const Claim *claim, json_t **ret_state, Error *error) {
    json_t *settings = settings_to_request(claim->settings, SCOPE_WORKLOAD);
    json_t *environment = json_from_strv(claim->environment);
    auto_json json_t *shape = NULL;

    json_t *arguments =
        json_pack("{s:o,s:o,s:b,s:b,s:b,s:b}", "settings", settings, "environment", environment,
                  "for_one_command", claim->for_one_command, "wants_results", claim->wants_results,
                  "has_secrets", claim->has_secrets, "has_workspace", claim->workspace != NULL);
    if (!arguments)
        return error_oom(error);
    if (claim->labels && json_object_set(arguments, "labels", (json_t *)claim->labels) < 0) {
        json_decref(arguments);
        return error_oom(error);
    }
    int r = client_call(connection, "configure", arguments, CALL_TIMEOUT, &shape, error);
    if (r < 0)
        return r;

    if (claim->workspace) {
        r = send_workspace(connection, claim->workspace, shape, error);
        if (r < 0)
            return r;
    }
    return client_call(connection, "claim", NULL, CLAIM_TIMEOUT, ret_state, error);
}

void client_release(Connection *connection, json_t *results) {
    json_t *arguments = json_pack("{s:o*}", "results", results);

    (void)client_call(connection, "release", arguments, CALL_TIMEOUT, NULL, &(Error){0});
}
