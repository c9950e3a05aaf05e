/* One request to sbx-launch, and its reply. */
#pragma once

#include "slot.h"

typedef struct Request {
    int connection; /* -1 for a request that sbx-launch makes for the pool */
    uid_t caller;
    json_t *body;
    int received_fd;
    char name[NAME_LENGTH_MAX + 1]; /* of the sandbox */
    bool for_pool;                  /* The sandbox is to wait in the pool. */
    bool resuming;
    bool refill_pool; /* Top the pool up after the reply. */
    bool trim_pool;   /* After the reply, stop the members of whatever the request has removed. */

    /* The reply: which run the request turned out to be about, and its record or another folder. */
    char invocation[INVOCATION_SIZE];
    int reply_fd;
    uint64_t host_memory;
    json_t *answer; /* from sbx-launch-config, to be passed on */
    bool replied;
} Request;

#define REQUEST_NONE ((Request){.connection = -1, .received_fd = -1, .reply_fd = -1})

/* Checks the name. NULL stands for a random one. */
int request_set_name(Request *request, const char *name, Error *error);
/* Whether the name is that of a paused sandbox that the caller may use. */
bool request_names_paused(const Request *request, uid_t *ret_owner);
/* Finds the caller's run of that name, and puts its record in the reply. */
int request_open_run(Request *request, Error *error);
/* Sends the reply for success, unless it has been sent. */
void request_reply(Request *request);
