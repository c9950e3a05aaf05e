/* sbx-vm, the supervisor of one job.
 *
 * It starts as root, opens every descriptor that it will need, starts its children, moves to a private root
 * folder and gives root up. Only then does it read anything from a guest, a VMM or a client. The code that
 * runs as root is in main.c, root-setup.c, jail.c, memory-opener.c and receiver-spawn.c. The rest begins in
 * supervisor.c. */
#include <signal.h>
#include <sys/stat.h>

#include "confine.h"
#include "journal.h"
#include "root-setup.h"
#include "supervisor.h"

/* A request to stop stays pending until the event loop reads it, so that the ending is always recorded. */
static void set_up_signals(void) {
    sigset_t signals;

    (void)signal(SIGPIPE, SIG_IGN);
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    (void)sigprocmask(SIG_BLOCK, &signals, NULL);
}

int main(int argc, char **argv) {
    Handover handover = HANDOVER_EMPTY;
    Error error = {0};

    int r = argc == 2 ? spec_take(argv[1], &handover.spec) : -EINVAL;
    if (r < 0) {
        say("this is run by sbx@.service, after sbx-disk (%s); see sbx-vm(8)", strerror(-r));
        return EXIT_SBX_FAILED;
    }
    journal_set_job(handover.spec.slot.name);
    umask(022);
    set_up_signals();

    /* Even a failure of the set-up is reported only after root has been given up. */
    r = root_set_up(&handover, &error);
    const Error *failure = r < 0 ? &error : NULL;

    uid_t uid = slot_supervisor_uid(&handover.spec.slot);
    r = confine_user(uid, uid);
    if (r < 0) {
        /* systemd kills the children, and the teardown records that the supervisor left no outcome. */
        say("cannot give up root: %s", strerror(-r));
        return EXIT_SBX_FAILED;
    }
    return supervisor_run(&handover, failure);
}
