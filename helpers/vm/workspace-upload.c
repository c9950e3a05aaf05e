/* Writes the workspace disk that a client has baked with its own rights.
 *
 * The client sends the disk's extents as frames. It never gets the disk's file, which it could grow or keep.
 * The supervisor never gets a descriptor of the client's, on which it could be made to block. */
#include "workspace-upload.h"

#include <endian.h>

#include "control-requests.h"
#include "early-claim.h"
#include "file.h"
#include "lifecycle.h"
#include "paths.h"
#include "sandbox-spec.h"

static struct {
    int disk;
    bool replaced;
} workspace;

void workspace_upload_init(int disk) {
    workspace.disk = disk;
    workspace.replaced = setting_text(KEY_WORKSPACE) != NULL;
}

void workspace_upload_close(void) {
    fd_close(&workspace.disk);
}

bool workspace_was_replaced(void) {
    return workspace.replaced;
}

/* Turns the whole file into a hole of the same size. */
static int clear_disk(void) {
    struct stat st;

    if (fstat(workspace.disk, &st) < 0)
        return -errno;
    if (ftruncate(workspace.disk, 0) < 0)
        return -errno;
    return posix_result(ftruncate(workspace.disk, st.st_size));
}

int workspace_upload_begin(Client *client, const json_t *request, Error *error) {
    if (workspace.disk < 0)
        return request_refuse(error, "bad_request", "a snapshot has its workspace already");
    if (early_claim_holds_workspace())
        return request_refuse(error, "bad_request", "the sandbox was configured to have no workspace");
    workspace.replaced = true;
    int r = clear_disk();
    if (r < 0)
        return error_system(error, r, "cannot clear the workspace disk");
    control_set_task(client, CLIENT_SENDING_WORKSPACE, NULL);
    return 0;
}

static void fail_upload(Client *client, int code) {
    Error error = {0};

    error_system(&error, code, "cannot write the workspace in " SBX_JAILS_DIR);
    error_reason(&error, code, code == -ENOSPC ? "no_space" : "host_error");
    lifecycle_end(outcome_failed(&error));
    control_reply_error(client, &error);
}

/* The payload is a 64-bit offset, followed by the bytes that belong there. */
static int write_extent(Client *client, const Frame *frame) {
    uint64_t disk_size = sandbox_disk_size(), offset;

    if (frame->size < sizeof offset)
        return -EPROTO;
    memcpy(&offset, frame->payload, sizeof offset);
    offset = le64toh(offset);
    size_t size = frame->size - sizeof offset;
    if (offset > disk_size || size > disk_size - offset)
        return -EPROTO;

    int r = pwrite_all(workspace.disk, frame->payload + sizeof offset, size, offset);
    if (r < 0)
        fail_upload(client, r);
    return 0;
}

int workspace_upload_on_frame(Client *client, const Frame *frame) {
    if (frame->type == FRAME_DATA)
        return write_extent(client, frame);
    if (frame->type != FRAME_EOF)
        return -EPROTO;
    control_reply(client, json_object());
    return 0;
}
