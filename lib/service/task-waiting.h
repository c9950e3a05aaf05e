/* Saying what a queued task waits for. */
#pragma once

#include "sql.h"

/* What has been found out for one request. All zeroes is nothing yet. */
typedef struct Waiting {
    json_t *workers; /* the rows of worker_rows() */
    json_t *by_lane;
} Waiting;

void waiting_done(Waiting *waiting);

/* Adds the member `waiting` to the description of the row's task, if that is queued. */
int waiting_describe(Waiting *waiting, Sql *store, const json_t *row, json_t *task, Error *error);
