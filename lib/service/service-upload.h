/* Streams a file or a tar into one of the caller's sandboxes, as the front receives it. The front holds the
 * upload to APIMaxTransfer=. Failures have the reasons of client-paths.h.
 *
 * An upload that is freed before it is finished changes no file in the guest. */
#pragma once

#include "service-files.h"

typedef struct Upload Upload;

/* The folders that are missing are made. The request must outlive the upload. */
int upload_new_file(Request *request, const GuestPath *to, mode_t mode, Upload **ret, Error *error);
int upload_new_archive(Request *request, const GuestPath *to, Upload **ret, Error *error);
void upload_free(Upload **upload);

/* It waits while the guest is behind. After a failure, the upload may only be freed. */
int upload_write(Upload *upload, const void *data, size_t size, Error *error);
/* Gives a FileReport. */
int upload_finish(Upload *upload, json_t **ret, Error *error);
