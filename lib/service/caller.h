/* Who is calling, and whether they may make a request at this moment. */
#pragma once

#include "service.h"

#define TENANT_SIZE (NAME_LENGTH_MAX + 8)

typedef struct Caller {
    char tenant[TENANT_SIZE]; /* Empty until the caller is known. */
    char key[48];             /* The id of the caller's key. Empty for a local user. */
    bool is_user;             /* The caller is a user of this host, known by `uid`, and has no key. */
    bool is_root;
    uid_t uid;
    json_t *rights; /* The Rights object of sdk/openapi.yaml. */
} Caller;

/* Authenticates the text of a key. An unknown or revoked key gives unauthorized. */
int caller_from_key(Service *service, const char *secret, size_t size, Caller *caller, Error *error);
/* The same for a front that has checked a token or a link, which the key with this id was given. */
int caller_from_key_id(Service *service, const char *id, Caller *caller, Error *error);
/* `uid` must come from the kernel, and from a socket that is never put behind a proxy. A local user has
 * rights for tasks, and no quota for sandboxes or snapshots. */
int caller_from_uid(uid_t uid, Caller *caller, Error *error);
/* Gives unauthorized if the caller's key has been revoked since the request began. */
int caller_check_key(Service *service, const Caller *caller, Error *error);
void caller_done(Caller *caller);

/* One of the rights that are counts, such as "max_sandboxes". It is 0 if the caller lacks it. */
uint64_t caller_limit(const Caller *caller, const char *name);

/* Counts one connection against a caller's limit, for as long as it holds the lock. */
typedef struct CountedConnection {
    char who[TENANT_SIZE];
    int lock;
} CountedConnection;

#define COUNTED_CONNECTION_NONE ((CountedConnection){.lock = -1})
void counted_connection_done(CountedConnection *connection);

/* Root passes all four of these checks. The first two refuse with rate_limited, the others with
 * not_allowed. */
int caller_count_connection(const Service *service, const Caller *caller, CountedConnection *connection,
                            Error *error);
int caller_check_rate(const Caller *caller, Error *error);
int caller_check_metrics(const Caller *caller, Error *error);
int caller_check_root(const Caller *caller, Error *error);
