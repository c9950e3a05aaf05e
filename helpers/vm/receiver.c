/* The receiver's work after receiver-spawn.c has confined it: it fetches the results and unpacks them. */
#include "receiver.h"

#include "client-claim.h"
#include "client-results.h"
#include "client.h"
#include "confine.h"
#include "file.h"
#include "syscall-filter.h"

/* With these it can talk on its connection, and read, make, replace and remove files below its root. */
#define ALLOWED_CALLS                                                                                        \
    "brk clock_gettime close exit_group fchmod fcntl ftruncate getpid getrandom lseek madvise mkdirat mmap " \
    "mremap munmap "                                                                                         \
    "openat poll read renameat restart_syscall symlinkat syncfs unlinkat utimensat write"

/* The run's record is about to say that the results have arrived, and that must still be true after a power
 * cut. Salvaged results are not synced, because the supervisor would not wait that long. */
static void sync_results(json_t *report) {
    if (!json_get_flag(report, "complete") || json_get_flag(report, "salvaged"))
        return;
    auto_close int folder = dir_open(RECEIVER_FOLDER, ".");
    if (syncfs(folder) == 0)
        return;
    json_object_set_new(report, "complete", json_false());
    json_object_set_new(report, "message",
                        json_string("The results could not be written to the host's disk."));
}

int receiver_run(const Settings *settings) {
    Connection connection = {0};

    assert_unprivileged();
    ReceiverGreeting greeting = (ReceiverGreeting)-confine_system_calls(ALLOWED_CALLS);
    int r = write_all(RECEIVER_SOCKET, &greeting, sizeof greeting);
    if (r < 0 || greeting != 0)
        return EXIT_FAILURE;
    if (fcntl(RECEIVER_SOCKET, F_SETFL, O_NONBLOCK) < 0)
        return EXIT_FAILURE;

    link_init(&connection.link, RECEIVER_SOCKET, LINK_PAYLOAD_MAX);
    TreeRules rules = {.size_max = UINT64_MAX, .is_jailed = true};
    json_t *report = client_fetch_results(&connection, RECEIVER_FOLDER, settings, &rules);
    sync_results(report);
    client_release(&connection, report);
    return EXIT_SUCCESS;
}

int receiver_await_greeting(int connection, Error *error) {
    ReceiverGreeting greeting;

    if (read(connection, &greeting, sizeof greeting) != sizeof greeting)
        greeting = EIO;
    if (greeting != 0)
        return error_system(error, greeting, "cannot confine the process that writes the results");
    if (fcntl(connection, F_SETFL, O_NONBLOCK) < 0)
        return error_system(error, errno, "cannot use the connection to the process that writes the results");
    return 0;
}
