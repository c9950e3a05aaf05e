/* Describes published ports, and opens connections for their relay. */
#include "client-published.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "client-ask.h"
#include "client-launch.h"
#include "client-listen.h"
#include "paths.h"
#include "unix-socket.h"

/* How long a connection waits for a sandbox that is starting, waking or falling asleep. */
#define REACH_TIMEOUT (5 * MINUTE)
#define RETRY_INTERVAL_FIRST (5 * MSEC)
#define RETRY_INTERVAL_LONGEST (200 * MSEC)

void client_add_published_ports(json_t *sandbox) {
    const char *name = json_get_text(sandbox, "name", "");
    auto_json json_t *machine = NULL;

    if (!name_valid(name) || str_equal(json_get_text(sandbox, "state", ""), "ended"))
        return;
    if (client_read_machine(name, &machine) >= 0 && json_object_get(machine, MACHINE_PUBLISH))
        json_object_set_new(sandbox, "publish", published_ports_describe(name, machine));
}

static int ask_about_port(const PublishedPort *port, bool wake, Connection *connection, Error *error) {
    json_t *arguments = json_pack("{s:s,s:b}", "instance", published_port_instance(port).text, "wake", wake);

    memcpy(connection->name, port->sandbox.name, sizeof connection->name);
    return client_ask(connection, &(LaunchRequest){.verb = "port", .arguments = arguments}, error);
}

int client_published_is_paused(const PublishedPort *port, Error *error) {
    auto_connection Connection connection = CONNECTION_NONE;

    int r = ask_about_port(port, false, &connection, error);
    if (r < 0)
        return str_equal(error->reason, "no_sandbox") ? 0 : r;
    return 1;
}

/* These two return -EAGAIN if it is worth trying again. */

static int wake(const PublishedPort *port, Error *error) {
    auto_connection Connection connection = CONNECTION_NONE;

    int r = ask_about_port(port, true, &connection, error);
    /* A sandbox that has been resumed is no longer paused. Trying again would only repeat the failure. */
    if (r >= 0 && connection.paused && !client_run_has_slot(&connection))
        return error_set(error, EIO, "the sandbox could not be woken; see journalctl -u %s",
                         job_unit(connection.name).text);
    if (r >= 0 || str_equal(error->reason, "name_in_use"))
        return -EAGAIN;
    /* Another connection was faster. */
    if (first_run_find_holder(&port->sandbox) != HOLDER_NONE)
        return -EAGAIN;
    return r;
}

/* No byte has been passed on before this succeeds, so repeating it cannot repeat a request. */
static int open_while_running(const PublishedPort *port, PortConnection *ret, Error *error) {
    auto_connection Connection connection = CONNECTION_NONE;
    JobPath control = job_path(SBX_JOBS_DIR, port->sandbox.name, JOB_CONTROL);

    auto_close int fd = socket_connect(control.text, SOCK_STREAM, CALL_TIMEOUT);
    /* A name never returns to an earlier sandbox, so a check after connecting cannot be overtaken. */
    if (fd < 0 || first_run_find_holder(&port->sandbox) != HOLDER_SAME)
        return -EAGAIN;
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return error_system(error, errno, "cannot reach the supervisor");
    memcpy(connection.name, port->sandbox.name, sizeof connection.name);
    link_init(&connection.link, take_fd(&fd), LINK_PAYLOAD_MAX);

    int r = client_open_port(&connection, port->mapping.guest_port, ret, error);
    if (r == -ESHUTDOWN || str_equal(error->reason, "not_ready"))
        return -EAGAIN;
    return r;
}

static int try_to_open(const PublishedPort *port, PortConnection *ret, Error *error) {
    switch (first_run_find_holder(&port->sandbox)) {
    case HOLDER_SAME:
        return open_while_running(port, ret, error);
    case HOLDER_NONE:
        return wake(port, error);
    case HOLDER_UNKNOWN:
        return -EAGAIN;
    case HOLDER_OTHER:
        break;
    }
    return client_gone(error);
}

int client_open_published(const PublishedPort *port, PortConnection *ret, Error *error) {
    usec_t deadline = now(CLOCK_MONOTONIC) + REACH_TIMEOUT;
    usec_t interval = RETRY_INTERVAL_FIRST;

    while (now(CLOCK_MONOTONIC) < deadline) {
        int r = try_to_open(port, ret, error);
        if (r != -EAGAIN)
            return r;
        *error = (Error){0};

        /* Nothing announces that a unit has started or stopped. */
        (void)poll(NULL, 0, (int)(interval / MSEC));
        interval = MIN(2 * interval, RETRY_INTERVAL_LONGEST);
    }
    return error_set(error, ETIMEDOUT, "the sandbox did not become ready in time");
}
