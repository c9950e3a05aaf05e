/* The settings and databases that one process of a front keeps between requests. */
#include "service.h"

#include "refusal.h"

void service_init(Service *service, const char *folder) {
    *service = (Service){
        .folder = folder,
        .hangup = -1,
        .tasks = TASK_CONNECTION_NONE,
        .last_run = RUN_CACHE_NONE,
    };
}

void service_close_databases(Service *service) {
    task_connection_close(&service->tasks);
    sql_close(&service->registry);
}

void service_done(Service *service) {
    run_cache_done(&service->last_run);
    service_close_databases(service);
    settings_done(&service->host);
    fd_close(&service->hangup);
}

void service_set_hangup(Service *service, int fd) {
    fd_close(&service->hangup);
    service->hangup = fd;
}

void service_load_settings(Service *service) {
    Error error = {0};

    int r = settings_load_host(&service->host, KEYS_SANDBOXES | KEYS_API | KEYS_TASKS, &error);
    if (r >= 0)
        return;
    service->task_settings_error = error;

    /* If the mistake is in the value of a task key, sandboxes can still be served without those keys. */
    error = (Error){0};
    settings_done(&service->host);
    r = settings_load_host(&service->host, KEYS_SANDBOXES | KEYS_API, &error);
    if (r < 0)
        service->settings_error = error;
}

static int report_mistake(const Error *mistake, Error *error) {
    if (mistake->message[0])
        return refuse(error, "bad_config", "%s", mistake->message);
    return 0;
}

int service_check_settings(const Service *service, Error *error) {
    return report_mistake(&service->settings_error, error);
}

int service_check_task_settings(const Service *service, Error *error) {
    return report_mistake(&service->task_settings_error, error);
}
