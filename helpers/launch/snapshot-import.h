/* The request that imports a snapshot. The caller has decrypted it, and passes one file that holds the parts
 * one after the other. Root copies those bytes, and parses none of them. */
#pragma once

#include "caller-request.h"

int request_import(Request *request, Error *error);

/* Publishes what the caller has passed. `limits` is the answer of sbx-launch-config. */
typedef int ImportStore(const Request *request, const char *name, const json_t *limits, Error *error);
/* Makes the checks that every import needs, and calls `store`. */
int import_with(Request *request, ImportStore *store, Error *error);
/* Copies a range of the caller's file to the start of `to`, and takes what it copies off *room. */
int import_copy(int from, uint64_t start, uint64_t size, int to, uint64_t keep_free, uint64_t *room);
