/* sbx-net builds the networks of jobs. It reads the admin's settings, a job's list of destinations and the
 * kernel's state, and never interprets a byte that a guest wrote.
 *
 * `up`, `reload` and `down` run in a job's unit. They wire that unit's network namespace, with all of the
 * job's filters, and leave the host's end of the link down. `keep` and `close` run in sbx-net.service, the
 * network service. It owns the host's firewall table, and brings a link up only while that table is in force.
 * So a failure anywhere leaves a guest with less access, and never with more.
 *
 * The network service never runs as root. The other three start as root; job-hooks.c says what for. */
#include "file.h"
#include "job-hooks.h"
#include "net-service.h"
#include "outcome.h"
#include "run.h"

/* The unit of version 0.1 runs `close` as root, with no capability to change its uid. The sandboxes must
 * still be cut off then, which this script does. */
#define UPGRADE_SCRIPT SBX_LIBEXEC_DIR "/net-upgrade"

static int dispatch(int argc, char **argv) {
    const char *invocation = getenv("INVOCATION_ID") ?: "";
    bool in_unit = invocation_valid(invocation);

    if (in_unit && argc == 3 && str_equal(argv[1], "up"))
        return job_network_up(argv[2], invocation);
    if (in_unit && argc == 3 && str_equal(argv[1], "reload"))
        return job_network_reload(argv[2]);
    if (in_unit && argc == 3 && str_equal(argv[1], "down"))
        return job_network_down(argv[2]);
    if (in_unit && argc == 2 && geteuid() != 0)
        return net_service_main(argv[1]);
    if (in_unit && argc == 2 && str_equal(argv[1], "close"))
        execl(UPGRADE_SCRIPT, UPGRADE_SCRIPT, "cut-off", NULL);
    say("this is run by sbx@.service, and by sbx-net.service, which must not run as root; see sbx-net(8)");
    return -EINVAL;
}

int main(int argc, char **argv) {
    umask(022);
    int r = dispatch(argc, argv);
    return r < 0 ? EXIT_SBX_FAILED : EXIT_SUCCESS;
}
