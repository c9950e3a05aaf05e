/* Puts a new policy in force for a job that runs.
 *
 * The policy comes from JOB_MACHINE, which only root can write, and which sbx-launch has changed for the
 * job's owner. The supervisor has no part in this. The proxy is only told to read the plan again, and the
 * filter and the resolver hold it to that plan whatever it does. */
#include "job-update.h"

#include <poll.h>
#include <sys/socket.h>

#include <linux/netlink.h>

#include "confine.h"
#include "job-connections.h"
#include "job-rules.h"
#include "journal.h"
#include "net-device.h"
#include "network-change.h"
#include "paths.h"
#include "ruleset.h"

#define PROXY_TIMEOUT (20 * SECOND)

/* Only the job's two lists change. The host's own lists stay as they were when the job started. */
static int take_policy(NetworkPlan *plan, const Settings *settings, Error *error) {
    json_decref(plan->settings);
    plan->settings = network_to_json(settings);
    if (!plan->settings)
        return error_oom(error);
    return policy_load_job_lists(settings, &plan->policy, error);
}

/* The resolver reads the plan for each lookup, so writing it is what stops DNS. */
static int publish_policy(const Wiring *wiring, const NetworkPlan *plan, Error *error) {
    auto_nft struct nft_ctx *nft = ruleset_connect();
    auto_free char *rules = job_rules_update(&plan->policy);

    int r = network_plan_write(wiring->plan_file, plan);
    if (r < 0)
        return error_system(error, r, "cannot write to the job's folder in " SBX_JOBS_DIR);
    r = ruleset_run(nft, rules, NULL, error);
    if (r < 0)
        return error_prefix(error, r, "cannot change the job's rules");
    return 0;
}

/* The proxy sends one byte once it has read the plan and has reset the connections that this forbids. */
static int have_proxy_reload(usec_t timeout) {
    struct sockaddr_in proxy = socket_address(PROXY_ADDRESS, NETWORK_RELOAD_PORT);
    char answer;

    auto_close int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    int r = posix_result(connect(fd, (struct sockaddr *)&proxy, sizeof proxy));
    if (r < 0 && r != -EINPROGRESS)
        return r;
    if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)(timeout / MSEC)) <= 0)
        return -ETIMEDOUT;
    ssize_t size = read(fd, &answer, sizeof answer);
    if (size < 0)
        return -errno;
    return size > 0 ? 0 : -ECONNRESET;
}

/* The host's table lets a link into the private ranges only if the link is marked. */
static int mark_link(const Wiring *wiring, const NetworkPlan *plan) {
    auto_netlink Netlink host = {0};

    int r = netlink_adopt(&host, wiring->host_routing);
    if (r < 0)
        return r;
    return device_mark_link(&host, plan->subnet, policy_opens_any_private(&plan->policy));
}

static int load_wanted_policy(const char *name, NetworkPlan *plan, Error *error) {
    ON_EXIT(settings_done) Settings settings = {0};
    auto_json json_t *machine = NULL;

    int r = job_read_file(name, JOB_MACHINE, &machine);
    if (r < 0)
        return error_system(error, r, "cannot read the job's settings");
    r = network_change_apply(json_object_get(machine, "settings"), NULL, &settings, error);
    if (r < 0)
        return r;
    return take_policy(plan, &settings, error);
}

static int enforce_wanted_policy(const Wiring *wiring, NetworkPlan *plan, Error *error) {
    int r = load_wanted_policy(wiring->name, plan, error);
    if (r < 0)
        return r;
    r = publish_policy(wiring, plan, error);
    if (r < 0)
        return r;
    r = have_proxy_reload(PROXY_TIMEOUT);
    if (r < 0)
        return error_system(error, r, "the job's proxy did not take the new lists");
    r = job_end_forbidden_connections(plan, error);
    if (r < 0)
        return r;
    r = mark_link(wiring, plan);
    if (r < 0)
        return error_system(error, r, "cannot change the host's end of the job's link");
    return 0;
}

/* With no name allowed, the filter lets the proxy reach nothing, so its answer is not needed. */
static int allow_nothing(const Wiring *wiring, NetworkPlan *plan, Error *error) {
    ON_EXIT(settings_done) Settings settings = {0};

    int r = settings_set(&settings, KEY_NETWORK, "listed", NULL, error);
    if (r < 0)
        return r;
    r = take_policy(plan, &settings, error);
    if (r < 0)
        return r;
    r = publish_policy(wiring, plan, error);
    if (r < 0)
        return r;
    (void)have_proxy_reload(SECOND);
    return job_end_forbidden_connections(plan, error);
}

static void log_update(const NetworkPlan *plan) {
    const char *network = json_get_text(plan->settings, key_name(KEY_NETWORK), "");
    const char *allow = json_get_text(plan->settings, key_name(KEY_ALLOW), NULL);
    const char *deny = json_get_text(plan->settings, key_name(KEY_DENY), NULL);
    const char *reach = str_equal(network, "public") ? "the internet" : "nothing";
    Fields fields = {0};

    fields_add(&fields, "SBX_NETWORK", network);
    fields_add(&fields, "SBX_ALLOW", allow);
    fields_add(&fields, "SBX_DENY", deny);
    if (plan->failure.message[0])
        journal_log(EVENT_UPDATED, LOG_ERR, &fields,
                    "The network now reaches nothing, because an update failed: %s.", plan->failure.message);
    else
        journal_log(EVENT_UPDATED, LOG_INFO, &fields, "The network now reaches %.300s%s%.300s.",
                    allow ?: reach, deny ? ", except " : "", deny ?: "");
}

int job_update(void *userdata, Error *error) {
    ON_EXIT(network_plan_done) NetworkPlan plan = {0};
    const Wiring *wiring = userdata;
    Error failure = {0};

    assert_unprivileged();
    /* An admin may reload the unit of a job that has no network. */
    if (if_nametoindex(NETWORK_TAP) == 0)
        return 0;
    int r = network_plan_read_fd(wiring->plan_file, &plan);
    if (r < 0)
        return error_system(error, r, "cannot read the job's plan");

    plan.failure = (Error){0};
    r = enforce_wanted_policy(wiring, &plan, &failure);
    if (r < 0) {
        plan.failure = failure;
        r = allow_nothing(wiring, &plan, error);
        if (r < 0)
            return r;
    }
    log_update(&plan);
    return 0;
}
