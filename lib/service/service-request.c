/* The life of one request, whatever protocol it arrived in. */
#include "service-request.h"

#include "named-lock.h"
#include "wording.h"

#define ID_PREFIX "req_"
#define ID_RANDOM_LENGTH 20
#define TRANSFERS_FOR_EACH_TENANT 8
#define TRANSFER_TIMEOUT (30 * SECOND)

int request_init(Request *request, Service *service) {
    *request = (Request){
        .service = service,
        .id = ID_PREFIX,
        .began = now(CLOCK_MONOTONIC),
        .transfer_lock = -1,
        .target = TARGET_NONE,
        .volume = VOLUME_ACCESS_NONE,
    };

    int r = idempotency_init(&request->idempotency);
    if (r < 0)
        return r;
    return text_random(request->id + strlen(ID_PREFIX), ID_RANDOM_LENGTH + 1);
}

void request_done(Request *request) {
    client_set_interrupt(-1);
    (void)volume_access_close(request, &(Error){0});
    target_done(request);
    idempotency_end(request, NULL);
    caller_done(&request->caller);
    fd_close(&request->transfer_lock);
}

static void blame_setting(Request *request, Error *error) {
    const char *member = wording_take_member(error);
    if (!member)
        return;

    blame_member(&request->blame, member, 0);
    /* Admission says bad_config for any wrong setting, but this one is the caller's and not the admin's. */
    if (has_reason(error, "bad_config"))
        refuse(error, "bad_request", "%s", error->message);
}

static void explain_failure(Request *request, int result, Error *error) {
    if (result == -ESHUTDOWN || has_reason(error, "paused"))
        target_explain_absence(request, error);
    else if (result == -EINTR)
        refuse(error, "interrupted", "the caller went away");
    else if (!error->message[0])
        error_system(error, result, "the request failed");
    else
        blame_setting(request, error);
    error_reason(error, result, "host_error");
}

void request_conclude(Request *request, int result, Error *error) {
    TaskConnection *tasks = &request->service->tasks;

    if (result < 0)
        explain_failure(request, result, error);
    else
        *error = (Error){0};

    /* The caller's next request must find the volume free. */
    if (result < 0)
        (void)volume_access_close(request, &(Error){0});

    if (sql_is_unavailable(error))
        task_connection_close(tasks);
    else
        task_connection_release(tasks);
}

void request_follow_hangup(const Request *request) {
    client_set_interrupt(request->service->hangup);
}

int request_begin_transfer(Request *request, Error *error) {
    if (request->transfer_lock >= 0)
        return 0;

    int lock = lock_take_one_of(request->service->folder, "transfer", request->caller.tenant,
                                TRANSFERS_FOR_EACH_TENANT, TRANSFER_TIMEOUT);
    if (lock < 0)
        return refuse(error, "rate_limited", "you have reached your limit of %d file transfers at a time",
                      TRANSFERS_FOR_EACH_TENANT);
    request->transfer_lock = lock;
    return 0;
}
