#include "unit.h"

#include <poll.h>
#include <stdarg.h>
#include <sys/sysinfo.h>

#define SERVICE "org.freedesktop.systemd1"
#define OBJECT "/org/freedesktop/systemd1"
#define MANAGER SERVICE ".Manager"

/* The unit's own timeouts come first. This only bounds a job that waits behind others for ever. */
#define JOB_TIMEOUT (2 * HOUR)
#define HANGUP_POLL_MS 25

int manager_connect(sd_bus **ret, Error *error) {
    ON_EXIT(sd_bus_unrefp) sd_bus *bus = NULL;

    if (sd_bus_new(&bus) < 0)
        return error_oom(error);
    if (sd_bus_set_address(bus, "unix:path=/run/systemd/private") < 0)
        return error_oom(error);
    int r = sd_bus_start(bus);
    if (r < 0)
        return error_system(error, r, "cannot reach systemd");
    *ret = TAKE(bus);
    return 0;
}

static int call_failed(const char *what, sd_bus_error *failure, int code, Error *error) {
    code = error_set(error, code, "systemd refused %s: %s", what, failure->message ?: strerror(-code));
    sd_bus_error_free(failure);
    return code;
}

int manager_call(sd_bus *bus, const char *method, sd_bus_message **ret_reply, Error *error, const char *types,
                 ...) {
    sd_bus_error failure = SD_BUS_ERROR_NULL;
    va_list args;

    va_start(args, types);
    int r = sd_bus_call_methodv(bus, SERVICE, OBJECT, MANAGER, method, &failure, ret_reply, types, args);
    va_end(args);
    if (r < 0)
        return call_failed(method, &failure, r, error);
    return 0;
}

int unit_property(sd_bus *bus, const char *unit, const char *interface, const char *property,
                  const char *type, sd_bus_message **ret, Error *error) {
    sd_bus_error failure = SD_BUS_ERROR_NULL;
    auto_free char *path = NULL;
    char full[64];

    snprintf(full, sizeof full, SERVICE ".%s", interface);
    if (sd_bus_path_encode(OBJECT "/unit", unit, &path) < 0)
        return error_oom(error);
    int r = sd_bus_get_property(bus, SERVICE, path, full, property, &failure, ret, type);
    if (r < 0)
        return call_failed(property, &failure, r, error);
    return 0;
}

int unit_number(sd_bus *bus, const char *unit, const char *interface, const char *property, uint64_t *ret,
                Error *error) {
    ON_EXIT(sd_bus_message_unrefp) sd_bus_message *reply = NULL;

    int r = unit_property(bus, unit, interface, property, "t", &reply, error);
    if (r < 0)
        return r;
    r = sd_bus_message_read(reply, "t", ret);
    if (r < 0)
        return error_system(error, r, "cannot read %s of %s", property, unit);
    return r;
}

bool job_end_from_signal(sd_bus_message *message, JobEnd *ret) {
    const char *path, *unit, *result;
    uint32_t id;

    if (!message || sd_bus_message_is_signal(message, MANAGER, "JobRemoved") <= 0)
        return false;
    if (sd_bus_message_read(message, "uoss", &id, &path, &unit, &result) < 0)
        return false;
    *ret = (JobEnd){id, str_equal(result, "done")};
    return true;
}

/* Returns 0 if nothing has arrived. A message that is not about the end of a job leaves `end` as it is. */
static int take_message(sd_bus *bus, int relay, JobEnd *end) {
    ON_EXIT(sd_bus_message_unrefp) sd_bus_message *message = NULL;

    if (relay >= 0) {
        ssize_t n = read(relay, end, sizeof *end);
        if (n < 0 && errno == EAGAIN)
            return 0;
        return n > 0 ? 1 : -ECONNRESET;
    }
    int r = sd_bus_process(bus, &message);
    (void)job_end_from_signal(message, end);
    return r;
}

static int wait_for_job(sd_bus *bus, int relay, uint32_t id, const Hangup *hangup) {
    usec_t deadline = now(CLOCK_MONOTONIC) + JOB_TIMEOUT;
    struct pollfd news = {relay >= 0 ? relay : sd_bus_get_fd(bus), POLLIN, 0};
    struct pollfd fds[] = {news, {hangup ? hangup->fd : -1, POLLRDHUP, 0}};
    bool hung_up = false;

    while (now(CLOCK_MONOTONIC) < deadline) {
        JobEnd end = {0};

        int r = take_message(bus, relay, &end);
        if (end.id == id)
            return (int)end.succeeded;
        if (r < 0)
            return r;
        if (r == 0)
            (void)poll(fds, COUNT_OF(fds), hung_up ? HANGUP_POLL_MS : (int)(MINUTE / MSEC));
        if (fds[1].revents) {
            hung_up = true;
            fds[1] = (struct pollfd){.fd = -1};
        }
        if (hangup && hung_up && hangup->may_leave(hangup->userdata))
            return -EINTR;
    }
    return -ETIMEDOUT;
}

int unit_run_job(sd_bus *bus, int relay, const char *method, const char *unit, const Hangup *hangup,
                 Error *error) {
    ON_EXIT(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    const char *mode = str_equal(method, "StopUnit") ? "replace" : "fail";
    const char *job;

    /* A private connection gets every signal without subscribing, and sd-bus queues those that come early. */
    int r = manager_call(bus, method, &reply, error, "ss", unit, mode);
    /* Without an answer, systemd may still have queued the job. */
    if (r == -ETIMEDOUT || (r < 0 && sd_bus_is_open(bus) <= 0))
        return error_set(error, ENOLINK, "systemd did not answer %s for %s", method, unit);
    if (r < 0)
        return r;
    r = sd_bus_message_read(reply, "o", &job);
    if (r < 0)
        return error_set(error, ENOLINK, "lost track of %s: %s", unit, strerror(-r));
    /* A job's object path ends in its id, which is never 0. */
    uint32_t id = (uint32_t)strtoul(strrchr(job, '/') + 1, NULL, 10);
    if (relay >= 0)
        sd_bus_close(bus);

    r = wait_for_job(bus, relay, id, hangup);
    if (r == -EINTR)
        return error_set(error, r, "the caller went away");
    if (r < 0)
        return error_set(error, ENOLINK, "lost track of %s: %s", unit, strerror(-r));
    return r;
}

int slice_memory_max(sd_bus *bus, uint64_t *ret, Error *error) {
    struct sysinfo host = {0};
    uint64_t cap;

    int r = unit_number(bus, SLICE, "Slice", "MemoryMax", &cap, error);
    if (r < 0)
        return r;
    (void)sysinfo(&host);
    *ret = MIN(cap, (uint64_t)host.totalram * host.mem_unit);
    return 0;
}
