/* The request that sbx-launch leaves for a unit that it starts: whose sandbox it is, and what was asked for.
 * sbx-disk's answer goes into the same file. */
#pragma once

#include "json.h"

/* Removes the job's request from its folder. Returns the file's descriptor, -ENOENT if there is none, or
 * -EOWNERDEAD if sbx-launch no longer waits for it. */
int launch_request_take(const char *name, json_t **ret);
/* `refusal` is NULL unless the start was refused. With no request, `fd` is negative and nothing happens. */
void launch_request_answer(int fd, const char *invocation, const Error *refusal);

/* Removes the request if sbx-launch no longer waits for it. It stays while a start of the unit is queued,
 * because that start must find it and fail. */
void launch_request_remove_stale(const char *name);
/* The same, for every name. */
void launch_requests_sweep(void);
