/* One request of one caller, whatever protocol it arrived in.
 *
 * A front parses a request and words the reply. In between it calls:
 *
 *   request_init()
 *   caller_from_key() or caller_from_uid(), then caller_count_connection() and caller_check_rate()
 *   service_check_settings()
 *   idempotency_begin(), if the caller sent a key for retries
 *   an operation from one of the other service-*.h, which applies the caller's rights and quotas itself
 *   idempotency_end()
 *   request_conclude()
 *   request_done(), once the reply has been sent
 *
 * The program calls sodium_init() and rate_limit_init() once, before it forks. Operations block. They take
 * orders (order.h) and return descriptions (description.h). They do not validate an order's types and ranges:
 * the front must pass only what is valid by sdk/openapi.yaml.
 *
 * To the host, all sandboxes of all tenants belong to the user sbx-api. A caller reaches one only through a
 * row of the registry that has the caller's tenant, and never names a job or a path on the host. */
#pragma once

#include "caller.h"
#include "idempotency.h"
#include "refusal.h"
#include "request-target.h"
#include "service.h"
#include "volume-access.h"

typedef struct Request {
    Service *service;
    char id[32];
    usec_t began;      /* on the monotonic clock */
    int transfer_lock; /* see request_begin_transfer() */

    Caller caller;           /* caller.c */
    Idempotency idempotency; /* idempotency.c */
    Target target;           /* request-target.c */
    VolumeAccess volume;     /* volume-access.c */
    char task[48];           /* service-submit.c: the id of the task that was submitted */

    /* After a failure, the member of the request that is at fault, if there is one. */
    Blame blame;
} Request;

/* request_done() may be called even if this fails. */
int request_init(Request *request, Service *service);
void request_done(Request *request);

/* Takes an operation's result. After a failure, the error has a message and a stable reason; if that is
 * sandbox_ended or sandbox_paused, target.ending describes the outcome. After a success, the error is
 * empty. */
void request_conclude(Request *request, int result, Error *error);

/* Makes the request's waits in lib/client end with -EINTR when the caller goes away. */
void request_follow_hangup(const Request *request);

/* Waits for one of the tenant's turns at holding something large in memory or in /var/tmp. The request keeps
 * the turn until request_done(). */
int request_begin_transfer(Request *request, Error *error);
