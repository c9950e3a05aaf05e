/* Saving and restoring a Firecracker guest, over its API. */
#include "firecracker-control.h"

#include "arch.h"
#include "control-socket.h"
#include "file.h"
#include "firecracker-limits.h"
#include "text.h"

/* The jail has no such folder. */
#define NOWHERE "/nowhere/file"

/* A success has no body, and the body of a failure comes in the same write as its header. So the reply is
 * complete once the header has ended. */
static int await_reply(int api, const char *request, Error *error) {
    char reply[VMM_REPLY_MAX] = "";
    const char *header_end = NULL;

    for (size_t size = 0; !header_end;) {
        ssize_t n = read(api, reply + size, sizeof reply - 1 - size);
        if (n <= 0)
            return error_set(error, EIO, "Firecracker did not answer %s", request);
        size += (size_t)n;
        header_end = strstr(reply, "\r\n\r\n");
    }
    if (text_after(reply, "HTTP/1.1 204"))
        return 0;

    auto_json json_t *fault = json_loads(header_end, 0, NULL);
    const char *why = json_get_text(fault, "fault_message", "");
    int code = strstr(why, "No space left") ? ENOSPC : EIO;
    return error_set(error, code, "Firecracker refused %s: %.400s", request, why);
}

/* Makes one HTTP request. Takes ownership of `body`. */
static int call(int api, const char *request, json_t *body, Error *error) {
    auto_json json_t *owned = body;

    auto_free char *text = json_dumps(owned, JSON_COMPACT);
    if (!text)
        return error_oom(error);
    auto_free char *message =
        text_format("%s HTTP/1.1\r\nContent-Length: %zu\r\n\r\n%s", request, strlen(text), text);
    if (!message)
        return error_oom(error);
    /* A failed write shows as a missing reply. */
    (void)write_all(api, message, strlen(message));
    return await_reply(api, request, error);
}

static int set_state(int api, const char *state, Error *error) {
    return call(api, "PATCH /vm", json_pack("{s:s}", "state", state), error);
}

static int create_snapshot(int api, const char *state_path, const char *memory_path, Error *error) {
    int r = set_state(api, "Paused", error);
    if (r < 0)
        return r;
    json_t *body = json_pack("{s:s,s:s}", "snapshot_path", state_path, "mem_file_path", memory_path);
    return call(api, "PUT /snapshot/create", body, error);
}

static int set_limits(int api, const Machine *machine, Error *error) {
    auto_json json_t *calls = firecracker_limit_calls(machine);
    const char *request;
    json_t *body;

    if (!calls)
        return error_oom(error);
    json_object_foreach (calls, request, body) {
        int r = call(api, request, json_incref(body), error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Until the guest is resumed, Firecracker reads its memory only to receive a packet, and no packet can reach
 * a guest that has not sent one from its new namespace. */
static int firecracker_load(const VmmHandle *vmm, int (*before_start)(Error *error), Error *error) {
    auto_close int api = vmm_connect(vmm, error);
    if (api < 0)
        return api;
    json_t *body = json_pack("{s:s,s:{s:s,s:s},s:b}", "snapshot_path", VMM_STATE, "mem_backend",
                             "backend_type", "File", "backend_path", VMM_MEMORY, "resume_vm", false);
    int r = call(api, "PUT /snapshot/load", body, error);
    if (r < 0)
        return r;
    r = before_start(error);
    if (r < 0)
        return r;
    r = set_limits(api, vmm->machine, error);
    if (r < 0)
        return r;
    return set_state(api, "Resumed", error);
}

static int firecracker_stop(const VmmHandle *vmm, Error *error) {
    auto_close int api = vmm_connect(vmm, error);
    if (api < 0)
        return api;
    return set_state(api, "Paused", error);
}

/* Firecracker has no request for the state alone. But it completes that file before it opens the one for the
 * memory, so it is given a path for the memory that it cannot open. */
static int firecracker_save_state(const VmmHandle *vmm, int to_state, Error *error) {
    Error refusal = {0};
    struct stat st;

    auto_close int api = vmm_connect(vmm, error);
    if (api < 0)
        return api;
    auto_close int state = vmm_offer_state_file(vmm, error);
    if (state < 0)
        return state;

    (void)create_snapshot(api, CONTROL_IN_JAIL(CONTROL_STATE), NOWHERE, &refusal);
    if (!strstr(refusal.message, "open on the memory backing file"))
        return -EOPNOTSUPP;
    if (fstat(state, &st) < 0 || st.st_size == 0)
        return -EOPNOTSUPP;
    return vmm_keep_state(state, to_state, error);
}

static int firecracker_save(const VmmHandle *vmm, uint64_t memory, int to_state, int to_memory,
                            Error *error) {
    auto_close int api = vmm_connect(vmm, error);
    if (api < 0)
        return api;
    auto_close int state = vmm_offer_state_file(vmm, error);
    if (state < 0)
        return state;

    int r = create_snapshot(api, CONTROL_IN_JAIL(CONTROL_STATE), VMM_DUMP, error);
    if (r < 0)
        return r;
    r = vmm_keep_state(state, to_state, error);
    if (r < 0)
        return r;

    (void)lseek(vmm->dump, 0, SEEK_SET);
    r = vmm_keep_memory(vmm->dump, to_memory, 0, memory, -1, error);
    (void)!ftruncate(vmm->dump, 0);
    return r;
}

static int firecracker_resume(const VmmHandle *vmm, bool saved, Error *error) {
    auto_close int api = vmm_connect(vmm, error);

    if (api < 0)
        return api;
    /* The guest waits for its link to be reset, and in v1.16 a resume without a reset stops vsock for good.
     * To get a reset, ask for a snapshot at a path that does not exist: Firecracker resets before it fails.
     */
    if (!saved)
        (void)create_snapshot(api, NOWHERE, NOWHERE, error);
    (void)!ftruncate(vmm->dump, 0);
    return set_state(api, "Resumed", error);
}

const VmmControl firecracker_control = {
    .memory =
        {
            .low_max = ARCH_FIRECRACKER_LOW_MEMORY,
            .low_mark_at = ARCH_FIRECRACKER_MARK_AT,
            .low_mark = ARCH_FIRECRACKER_MARK,
            .vmm_area_start = ARCH_FIRECRACKER_AREA_START,
            .vmm_area_size = ARCH_FIRECRACKER_AREA_END - ARCH_FIRECRACKER_AREA_START,
        },
    .save_syncs_disks = true,
    .load = firecracker_load,
    .stop = firecracker_stop,
    .save_state = firecracker_save_state,
    .save = firecracker_save,
    .resume = firecracker_resume,
};
