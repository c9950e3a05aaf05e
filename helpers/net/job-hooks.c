/* The root part of `sbx-net up`, `reload` and `down`. Root reads the job's spec, opens what only root can
 * open, and records a refusal. Children that run as the user sbx-net do the work, in job-wiring.c,
 * job-update.c and net-request.c. */
#include "job-hooks.h"

#include <net/if.h>
#include <sched.h>
#include <sys/socket.h>

#include <linux/netlink.h>

#include "confine.h"
#include "file.h"
#include "forwarding.h"
#include "host-namespace.h"
#include "job-update.h"
#include "job-wiring.h"
#include "journal.h"
#include "net-request.h"
#include "net-user.h"
#include "network.h"
#include "run-store.h"
#include "unix-socket.h"

#define SERVICE_ATTEMPTS 3

/* Waits until the network service has updated the host's table and brought up the veth devices that exist.
 * The service may be restarted meanwhile, and only root can connect to it again. -EREMOTE is its own refusal.
 */
static int await_service(NetUser user, Error *error) {
    for (int attempt = 1;; attempt++) {
        auto_close int connection = socket_connect(SBX_NET_SOCKET, SOCK_SEQPACKET, NET_REQUEST_TIMEOUT);
        int r = net_user_run(user, 0, net_request_settle, &connection, error);
        if (r >= 0 || r == -EREMOTE || r == -ETIMEDOUT || attempt == SERVICE_ATTEMPTS)
            return r;
    }
}

/* This fails in the host's namespace, where a device of the uplink's name is not the job's. */
static int open_namespaces(Wiring *wiring, Error *error) {
    auto_close int host_namespace = network_open_host(error);
    if (host_namespace < 0)
        return host_namespace;
    wiring->own_namespace = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    if (wiring->own_namespace < 0)
        return error_system(error, errno, "cannot open the job's network namespace");

    /* A socket stays in the network namespace in which it was made. */
    if (setns(host_namespace, CLONE_NEWNET) < 0)
        return error_system(error, errno, "cannot enter the host's network namespace");
    wiring->host_routing = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    /* If this process stayed in the host's namespace, the job's rules and sysctls would go to the host. */
    if (setns(wiring->own_namespace, CLONE_NEWNET) < 0)
        abort();
    return 0;
}

static int create_job_file(const char *name, const char *file, uid_t owner, gid_t group, mode_t mode) {
    JobPath path = job_path(SBX_JOBS_DIR, name, file);

    auto_close int fd = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    if (fd < 0)
        return -errno;
    if (fchown(fd, owner, group) < 0)
        return -errno;
    return take_fd(&fd);
}

static int open_descriptors(Wiring *wiring, NetUser user, Error *error) {
    const Slot *slot = &wiring->spec->slot;

    int r = open_namespaces(wiring, error);
    if (r < 0)
        return r;
    wiring->tun = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    if (wiring->tun < 0)
        return error_system(error, errno, "cannot make a TAP device with /dev/net/tun");
    /* A template has the TAP device, so that its guest has a network card, but nothing behind it. */
    if (job_is_template(slot->name))
        return 0;

    /* The supervisor and the proxy read the plan through their group, once they have given up root. */
    wiring->plan_file = create_job_file(slot->name, JOB_NETWORK, 0, slot_supervisor_uid(slot), 0640);
    if (wiring->plan_file < 0)
        return error_system(error, wiring->plan_file, "cannot write to " SBX_JOBS_DIR);
    /* In this file, the network service names another firewall that drops the job's packets. */
    wiring->notice_file = create_job_file(slot->name, JOB_FIREWALL, user.uid, user.gid, 0644);
    if (wiring->notice_file < 0)
        return error_system(error, wiring->notice_file, "cannot write to " SBX_JOBS_DIR);

    /* A service that cannot be reached is reported later, by await_service(). */
    wiring->service = socket_connect(SBX_NET_SOCKET, SOCK_SEQPACKET, NET_REQUEST_TIMEOUT);
    return 0;
}

static void close_descriptors(Wiring *wiring) {
    fd_close(&wiring->tun);
    fd_close(&wiring->own_namespace);
    fd_close(&wiring->host_routing);
    fd_close(&wiring->plan_file);
    fd_close(&wiring->notice_file);
    fd_close(&wiring->service);
}

static int set_up(const char *name, Error *error) {
    ON_EXIT(spec_done) Spec spec = {0};
    ON_EXIT(close_descriptors) Wiring wiring = WIRING_INIT(name, &spec);
    NetUser user;

    int r = spec_read(name, &spec);
    if (r < 0)
        return error_system(error, r, "cannot read the job's settings");
    if (!network_wanted(&spec.settings))
        return 0;

    r = net_user_find(&user, error);
    if (r < 0)
        return r;
    r = open_descriptors(&wiring, user, error);
    if (r < 0)
        return r;
    r = net_user_run(user, CAPABILITY(CAP_NET_ADMIN), job_wire, &wiring, error);
    if (r < 0)
        return r;
    if (job_is_template(name))
        return 0;
    return await_service(user, error);
}

int job_network_up(const char *name, const char *invocation) {
    auto_json json_t *info = NULL;
    Error error = {0};

    /* sbx-disk has run this already, if an admin's copy of the unit still has a line for it. */
    if (access(job_path(SBX_JOBS_DIR, name, JOB_NETWORK).text, F_OK) == 0)
        return 0;
    journal_set_job(name);
    int r = set_up(name, &error);
    if (r >= 0)
        return 0;
    auto_close int run = run_find(name, invocation, 0, &info);
    error_reason(&error, r, "no_network");
    job_refuse(name, run, &error);
    return r;
}

/* Runs a step for a job whose network exists, and logs its failure. */
static int change_network(const char *name, NetStep step, NetUser *ret_user) {
    ON_EXIT(close_descriptors) Wiring wiring = WIRING_INIT(name, NULL);
    Error error = {0};

    journal_set_job(name);
    wiring.plan_file = open(job_path(SBX_JOBS_DIR, name, JOB_NETWORK).text, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    int r = open_namespaces(&wiring, &error);
    if (r >= 0)
        r = net_user_find(ret_user, &error);
    if (r >= 0)
        r = net_user_run(*ret_user, CAPABILITY(CAP_NET_ADMIN), step, &wiring, &error);
    if (r < 0)
        journal_log(EVENT_WARNING, LOG_ERR, NULL, "%s", error.message);
    return r;
}

int job_network_reload(const char *name) {
    return change_network(name, job_update, &(NetUser){0});
}

/* The veth pair would also go with the job's namespace, but only some time after the unit has stopped. */
int job_network_down(const char *name) {
    NetUser user = {0};

    if (if_nametoindex(NETWORK_UPLINK) == 0)
        return 0;
    int r = change_network(name, job_unwire, &user);
    if (r < 0)
        return r;
    /* A stopped service has nothing to take down, and during a shutdown systemd would not start it. */
    if (access(FORWARDING_STATE, F_OK) == 0 || access(FORWARDING_STATE_OF_0_1, F_OK) == 0)
        (void)await_service(user, &(Error){0});
    return 0;
}
