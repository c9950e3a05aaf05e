/* Which handler serves a request, and what the client must present for it. */
#pragma once

#include "call.h"

/* Who a request is addressed to. The three share a listener, and their paths do not overlap. */
typedef enum Plane {
    PLANE_CONTROL,
    PLANE_ENVD,        /* Port 49983 of a sandbox. Its plain HTTP routes fail as the control plane's do. */
    PLANE_CONNECT,     /* The same port. A failure is {"code": "not_found", "message": ...}. */
    PLANE_INTERPRETER, /* Port 49999 of a sandbox. */
} Plane;

typedef enum Access {
    ACCESS_KEY,           /* X-API-Key. */
    ACCESS_TOKEN,         /* X-Access-Token. */
    ACCESS_TRAFFIC_TOKEN, /* X-Access-Token or E2B-Traffic-Access-Token. */
    /* X-Access-Token if it is sent. Without it, the handler must call access_by_signature(). */
    ACCESS_TOKEN_OR_SIGNATURE,
    /* The handler finds a proof of its own, and then calls access_by_key_id(). Until then, the connection is
     * a stranger's: it has ten seconds, and may be dropped for a new one. */
    ACCESS_BY_HANDLER,
} Access;

struct Route {
    const char *method;
    const char *path; /* A segment such as {sandbox} matches any, and becomes an argument of that name. */
    const char *name; /* The operation, for the journal. */
    Plane plane;
    Access access;
    int (*run)(Call *call, Error *error);
};

/* Each table ends with a row of zeroes. The first row that matches is taken. */
extern const Route control_routes[];
extern const Route envd_routes[];
extern const Route interpreter_routes[];
extern const Route template_routes[];

/* Sets the call's route and arguments. */
int route_find(Call *call, Error *error);
