/* Copies an upload that the host has whole, in a file, with the request that every agent knows. */
#pragma once

#include "service-files.h"

int whole_upload_file(Request *request, const GuestPath *to, int file, uint64_t size, mode_t mode,
                      json_t **ret, Error *error);
int whole_upload_archive(Request *request, const GuestPath *to, int tar, json_t **ret, Error *error);
