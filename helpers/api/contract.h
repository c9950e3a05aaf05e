/* The contract is sdk/openapi.yaml. The server uses it as its table of routes, and validates every request
 * against it, so that a handler sees only what has passed. */
#pragma once

#include "json.h"
#include "refusal.h"

#define OPERATIONS_MAX 128

/* The contract as JSON. embed_contract.py generates it. */
extern const char contract_text[];

/* Who may use an operation, according to its x-access. */
typedef enum Access {
    ACCESS_ROOT,    /* root, on the local socket */
    ACCESS_METRICS, /* root, or a key that may read metrics */
    ACCESS_KEY,     /* any key */
    ACCESS_USER,    /* any key, or any user on the local socket */
    ACCESS_ANYONE,
} Access;

typedef struct Operation {
    const char *id, *path;
    char method[8];
    Access access;
    json_t *parameters;
    const json_t *body_schema; /* It is NULL unless the body is JSON. */
    bool needs_body;
    bool takes_bytes; /* The body is raw bytes. */
    unsigned status;  /* The HTTP status of a success. */
} Operation;

int contract_load(void);
const Operation *contract_operations(size_t *ret_count);

/* The operation that a request is for, and its arguments. All zeroes is none. */
typedef struct Route {
    const Operation *operation;
    json_t *arguments;        /* The values from the path, the query and the headers, by name. */
    char allowed_methods[48]; /* After bad_method, the methods that the path takes. */
} Route;

void route_done(Route *route);

/* Finds the operation, and takes the arguments in the path. If one of those is invalid, this fails, but still
 * sets the operation. */
int contract_route(const char *method, const char *path, Route *route, Blame *blame, Error *error);
/* `place` is "query" or "header". A header that the operation does not define is ignored. */
int route_take_argument(Route *route, const char *place, const char *name, const char *value, size_t size,
                        Blame *blame, Error *error);
int route_check_required(const Route *route, Blame *blame, Error *error);
/* An argument that is a string, or NULL if it was not given. */
const char *route_text(const Route *route, const char *name);

/* Parses and validates a JSON body. An empty body counts as {}, unless the operation needs one. */
int contract_read_body(const Operation *operation, const void *bytes, size_t size, json_t **ret, Blame *blame,
                       Error *error);
