#include "network-steps.h"

#include "process.h"

#define SBX_NET SBX_LIBEXEC_DIR "/sbx-net"

int network_step_run(const char *verb, const char *name) {
    char *argv[] = {SBX_NET, (char *)verb, (char *)name, NULL};

    int pid = process_spawn(&(Spawn){.program = SBX_NET, .argv = argv, .environment = environ});
    if (pid < 0) {
        say("cannot run " SBX_NET ": %s", strerror(-pid));
        return pid;
    }
    return process_wait(pid) == 0 ? 0 : -EIO;
}
