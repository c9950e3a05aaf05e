#include "caller-request.h"

#include "message.h"
#include "run-store.h"
#include "snapshot-store.h"

#define GENERATED_NAME_SIZE 11

int request_set_name(Request *request, const char *name, Error *error) {
    if (!name) {
        int r = text_random(request->name, GENERATED_NAME_SIZE);
        return r < 0 ? error_system(error, r, "cannot make up a name") : 0;
    }
    snprintf(request->name, sizeof request->name, "%s", name);
    return job_name_check(name, error);
}

bool request_names_paused(const Request *request, uid_t *ret_owner) {
    if (!paused_exists(request->name, ret_owner))
        return false;
    return request->caller == 0 || request->caller == *ret_owner;
}

static int no_such_run(const Request *request, Error *error) {
    uid_t owner;

    /* A paused sandbox can outlast its record. */
    if (request_names_paused(request, &owner)) {
        error_set(error, ENOENT, "%s", outcome_paused(request->name).why.message);
        return error_reason(error, ENOENT, "paused");
    }
    error_set(error, ENOENT,
              "you have no sandbox named %s; sbxctl list shows yours, and sbxctl create makes one",
              request->name);
    return error_reason(error, ENOENT, "no_sandbox");
}

int request_open_run(Request *request, Error *error) {
    const char *invocation = json_get_text(request->body, "invocation", NULL);
    auto_json json_t *info = NULL;

    if (request->invocation[0])
        invocation = request->invocation;
    request->reply_fd = run_find(request->name, invocation, request->caller, &info);
    if (request->reply_fd == -ENOENT)
        return no_such_run(request, error);
    if (request->reply_fd < 0)
        return error_system(error, request->reply_fd, "cannot open the record of %s", request->name);
    snprintf(request->invocation, sizeof request->invocation, "%s", json_get_text(info, "invocation", ""));
    return 0;
}

void request_reply(Request *request) {
    uid_t owner;

    if (request->replied)
        return;
    bool paused = request_names_paused(request, &owner);
    json_t *reply = json_pack("{s:s,s:s,s:b,s:I,s:o*}", "name", request->name, "invocation",
                              request->invocation, "paused", paused, "memory_bytes",
                              (json_int_t)request->host_memory, "answer", TAKE(request->answer));
    (void)datagram_send(request->connection, reply, request->reply_fd);
    request->replied = true;
}
