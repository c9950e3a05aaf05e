/* What the operations on the files of the caller's sandboxes share. service-download.h and service-upload.h
 * move content. Any other operation is a call of lib/client on the connection that files_connect() makes. */
#pragma once

#include "client-paths.h"
#include "service-request.h"

typedef struct GuestPath {
    const char *sandbox;
    FileTarget file;
} GuestPath;

/* Connects request->target.connection to one of the caller's sandboxes, and wakes that if it sleeps. After
 * volume_access_choose(), it connects to the volume, and `sandbox` is NULL. */
int files_connect(Request *request, const char *sandbox, Error *error);

/* As client_read_watcher(), for one of the caller's sandboxes. */
int files_read_watcher(Request *request, const char *sandbox, const char *id, uint64_t after, usec_t wait,
                       json_t **ret, Error *error);

/* APIMaxTransfer= */
uint64_t files_transfer_limit(const Request *request);
