/* The sandbox that a request is about, and the connection to its supervisor. */
#include "request-target.h"

#include <fcntl.h>

#include "client-launch.h"
#include "client-wake.h"
#include "description.h"
#include "resource.h"
#include "service-request.h"

void run_cache_done(RunCache *cache) {
    fd_close(&cache->fd);
}

int target_find_even_closed(Request *request, const char *id, Error *error) {
    Target *target = &request->target;

    json_decref(TAKE(target->row));
    connection_done(&target->connection);
    target->connection = CONNECTION_NONE;

    int r = resource_find(request, RESOURCE_SANDBOX, id, &target->row, error);
    if (r < 0)
        return r;
    return client_name(&target->connection, json_get_text(target->row, "name", ""), error);
}

int target_find(Request *request, const char *id, Error *error) {
    int r = target_find_even_closed(request, id, error);
    if (r < 0)
        return r;
    if (json_get_number(request->target.row, "closed", 0))
        return refuse(
            error, "not_allowed",
            "the sandbox %s belongs to a build or to a copy of a volume's files, and can only be stopped",
            id);
    return 0;
}

/* A key's ceiling on a sandbox's life counts from its last resume. A wake is one too, whoever caused it. */
static int note_wake(Request *request, Error *error) {
    Target *target = &request->target;
    usec_t woken = MIN(target->connection.awake_since, now(CLOCK_REALTIME));

    if (woken <= json_get_number(target->row, "started", 0))
        return 0;
    if (json_object_set_new(target->row, "started", json_integer((json_int_t)woken)) < 0)
        return error_oom(error);
    return resource_store_started(request, target->row, error);
}

static int on_connected(Request *request, Error *error) {
    const RunCache *cache = &request->service->last_run;
    Connection *connection = &request->target.connection;

    if (connection->run < 0 && str_equal(cache->invocation, connection->invocation))
        connection->run = fcntl(cache->fd, F_DUPFD_CLOEXEC, 0);
    return note_wake(request, error);
}

int target_connect(Request *request, Error *error) {
    int r = client_connect_awake(&request->target.connection, error);
    if (r < 0)
        return r;
    return on_connected(request, error);
}

int target_find_for_execution(Request *request, const char *id, uint32_t execution, Error *error) {
    int r = target_find(request, id, error);
    if (r < 0)
        return r;
    r = client_connect_for_execution(&request->target.connection, execution, error);
    if (r < 0)
        return r;
    return on_connected(request, error);
}

int target_find_and_connect(Request *request, const char *id, Error *error) {
    int r = target_find(request, id, error);
    if (r < 0)
        return r;
    return target_connect(request, error);
}

void target_explain_absence(Request *request, Error *error) {
    Target *target = &request->target;
    Outcome outcome = client_explain(&target->connection, -ESHUTDOWN, error);

    if (outcome.status != STATUS_VANISHED) {
        *error = outcome.why;
        return;
    }
    json_decref(target->ending);
    target->ending = describe_ending(&outcome);
    bool is_paused = has_reason(&outcome.why, "paused");
    refuse(error, is_paused ? "sandbox_paused" : "sandbox_ended", "%s", outcome.why.message);
}

void target_done(Request *request) {
    RunCache *cache = &request->service->last_run;
    Target *target = &request->target;

    if (target->connection.run >= 0) {
        run_cache_done(cache);
        cache->fd = take_fd(&target->connection.run);
        memcpy(cache->invocation, target->connection.invocation, INVOCATION_SIZE);
    }
    connection_done(&target->connection);
    json_decref(TAKE(target->row));
    json_decref(TAKE(target->ending));
}
