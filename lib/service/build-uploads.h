/* Files that a tenant has uploaded for later builds.
 *
 * The host keeps each as it came, and only a builder's guest looks inside. They count against the tenant's
 * quota in bytes, as images do. A name is the tenant's own choice, and means nothing to another tenant. */
#pragma once

#include "service-request.h"

/* An upload that no build has asked for in this time is removed. */
#define BUILD_UPLOAD_KEPT DAY
#define BUILD_UPLOADS_MAX 4096

/* A name is 1 to 64 letters and digits. Every function refuses another. */
int build_upload_check_name(const char *name, Error *error);

/* Returns a descriptor for reading, and keeps the upload for longer. It gives -ENOENT if there is none. */
int build_upload_open(Request *request, const char *name, Error *error);

/* Returns how many bytes have come, or 0 at the end. */
typedef ssize_t (*UploadReader)(void *userdata, const uint8_t **ret_data, Error *error);
/* It needs the right `build`. An earlier upload of that name is replaced, and stays if this one fails. */
int build_upload_store(Request *request, const char *name, UploadReader read, void *userdata, Error *error);

/* Returns the bytes that the tenant's uploads take, once the old ones have been removed. */
uint64_t build_uploads_measure(const Service *service, const char *tenant);
/* Removes the old uploads of all tenants. */
void build_uploads_sweep(const Service *service);
