/* What one process of a front keeps from one request to the next: the host's settings and its open databases.
 *
 * None of it is lost by a restart. Executions are detached, and the registry records which tenant owns what.
 * A Service must not be used on both sides of a fork, because database connections do not survive one. */
#pragma once

#include "request-target.h"
#include "settings.h"
#include "sql.h"
#include "task-connection.h"

typedef struct Service {
    /* The folder of the databases and locks. Outside tests it is SBX_API_DIR. */
    const char *folder;
    int hangup; /* It is -1 until service_set_hangup() is called. */

    Settings host;
    Error settings_error;      /* Why sbx.conf is unusable for every operation. Empty if it is usable. */
    Error task_settings_error; /* Why it is unusable for operations on tasks. */

    Sql registry;         /* registry.c */
    TaskConnection tasks; /* task-connection.c */
    RunCache last_run;    /* request-target.c */
} Service;

/* Opens nothing, and cannot fail. Databases are opened when an operation first needs them. */
void service_init(Service *service, const char *folder);
void service_done(Service *service);
/* After this the service may be used on both sides of a fork. Each side opens the databases again. */
void service_close_databases(Service *service);
/* Takes ownership of a descriptor that becomes readable when the caller has gone away. */
void service_set_hangup(Service *service, int fd);

/* Reads sbx.conf. A mistake in it is remembered and not returned, because root must still be able to revoke a
 * key. The two checks below report it as bad_config. */
void service_load_settings(Service *service);
/* A front calls this before every operation but those on keys and workers. */
int service_check_settings(const Service *service, Error *error);
/* Operations on the task store call this themselves. */
int service_check_task_settings(const Service *service, Error *error);

static inline uint64_t service_setting(const Service *service, Key key) {
    return service->host.of[key].number;
}
