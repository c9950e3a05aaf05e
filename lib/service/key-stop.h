/* Ending the sandboxes and tasks that a revoked key started. */
#pragma once

#include "service-request.h"

/* A request holds this lock from checking that its key is valid until its task is in the store. Returns a
 * descriptor. */
int key_lock_submissions(const Service *service, const char *key, Error *error);

/* `key` is the row of a key that has been revoked. This goes on after a failure, and then returns the first.
 * It is safe to repeat. *ret is the Stopped object of sdk/openapi.yaml. */
int key_stop_work(Request *request, const json_t *key, json_t **ret, Error *error);
