/* A restored guest's memory is mapped page by page as it is touched, and an emulator translates code when it
 * first runs. So these commands take the same way through the agent and the kernel as a real one. Their
 * frames go to /dev/null, so the host never hears of them. */
#include "command-warm-up.h"

#include <fcntl.h>

#include "agent-paths.h"
#include "cgroup.h"
#include "process-channel.h"
#include "unroutable.h"

static void run_command(const Frame *claim, const char *const *argv, bool is_beside_frozen_workload) {
    usec_t deadline = usec_add(now(CLOCK_MONOTONIC), frame_number(claim, "patience", MINUTE));
    ON_EXIT(fields_done) Fields fields = {0};
    ON_EXIT(link_done) Link nowhere;

    link_init(&nowhere, open("/dev/null", O_WRONLY | O_CLOEXEC), LINK_CHUNK);
    for (; *argv; argv++)
        fields_add(&fields, "arg", *argv);
    fields_add(&fields, "user", frame_field(claim, "user", NULL));
    fields_add(&fields, "cwd", is_beside_frozen_workload ? "/" : WORKSPACE);
    fields_add_number(&fields, "report_pid", 1);
    fields_add_number(&fields, "thawed", is_beside_frozen_workload);
    if (fields.failed)
        return;

    Frame start = fields_as_frame(&fields);
    channels_run_alone(&nowhere, &start, deadline);
    unroutable_refresh();
}

/* A template has no workload. Its only frozen process is the interpreter, which waits for its first call. */
static void warm_up_new_guest(const Frame *claim) {
    if (cgroup_thaw_all() < 0)
        return;
    run_command(claim, (const char *[]){"sh", "-c", "echo", NULL}, /* is_beside_frozen_workload= */ false);
    run_command(claim, (const char *[]){"true", NULL}, /* is_beside_frozen_workload= */ false);
}

/* A workload may have replaced any program or library on the disks, and none of its code may run before the
 * claim. The agent's own program is static, and is not on a disk. */
static void warm_up_used_guest(const Frame *claim) {
    const char *argv[] = {"/proc/self/exe", WARM_UP_ARGUMENT, NULL};

    run_command(claim, argv, /* is_beside_frozen_workload= */ true);
}

void command_warm_up(const Frame *claim) {
    if (frame_number(claim, "unused", 0))
        warm_up_new_guest(claim);
    else
        warm_up_used_guest(claim);
}
