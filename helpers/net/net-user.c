/* Runs a step of `sbx-net up` or `down` in a child that has given up root. */
#include "net-user.h"

#include <pwd.h>

#include "confine.h"
#include "process.h"
#include "shared-memory.h"

#define NET_USER "sbx-net"

typedef struct StepCall {
    NetUser user;
    uint32_t capabilities;
    NetStep step;
    void *userdata;
    Error *shared_error; /* This memory is shared with the parent. */
} StepCall;

int net_user_find(NetUser *ret, Error *error) {
    const struct passwd *account = getpwnam(NET_USER);
    if (!account)
        return error_set(error, ESRCH, "the user " NET_USER " does not exist; run systemd-sysusers");
    *ret = (NetUser){account->pw_uid, account->pw_gid};
    return 0;
}

/* The child's exit code is 0 or an errno. */
static int run_step(void *userdata) {
    const StepCall *call = userdata;

    int r = confine_user_with_capabilities(call->user.uid, call->user.gid, call->capabilities);
    if (r < 0)
        return -error_system(call->shared_error, r, "cannot become the user " NET_USER);
    r = call->step(call->userdata, call->shared_error);
    return r < 0 ? -r : 0;
}

/* Root stores and logs this error. So its message is ended and escaped again, and its reason is accepted only
 * if it is one that a step may give. */
static int adopt_error(Error *reported, int code, Error *error) {
    reported->reason[sizeof reported->reason - 1] = '\0';
    reported->message[sizeof reported->message - 1] = '\0';
    if (!reported->message[0])
        return error_set(error, EIO, "a child of sbx-net ended with the status %d", code);
    if (str_equal(reported->reason, "bad_config") || str_equal(reported->reason, "capacity"))
        error_reason(error, code, reported->reason);
    return error_set(error, code, "%s", reported->message);
}

int net_user_run(NetUser user, uint32_t capabilities, NetStep step, void *userdata, Error *error) {
    Error *shared = shared_memory_new(sizeof *shared);
    if (!shared)
        return error_oom(error);

    StepCall call = {user, capabilities, step, userdata, shared};
    int pid = process_spawn(&(Spawn){.function = run_step, .userdata = &call});
    int code = pid < 0 ? pid : process_wait(pid);
    Error reported = *shared;
    shared_memory_free(shared, sizeof *shared);

    if (code < 0)
        return error_system(error, code, "cannot run a child of sbx-net");
    if (code > 0)
        return adopt_error(&reported, code, error);
    return 0;
}
