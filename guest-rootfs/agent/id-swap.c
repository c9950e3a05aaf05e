#include "id-swap.h"

#include <sched.h>
#include <signal.h>

#include "file.h"
#include "process.h"

#define MAP_SIZE 256
#define STACK_SIZE (16 * KIB)

static void add_range(char map[static MAP_SIZE], uint32_t stored, uint32_t shown, uint32_t count) {
    size_t used = strlen(map);

    if (count > 0)
        snprintf(map + used, MAP_SIZE - used, "%u %u %u\n", stored, shown, count);
}

/* The kernel takes a map only in one write. */
static int write_map(pid_t pid, const char *file, uint32_t a, uint32_t b) {
    uint32_t low = MIN(a, b), high = MAX(a, b);
    char map[MAP_SIZE] = "", path[64];

    add_range(map, 0, 0, low);
    add_range(map, low, high, 1);
    if (low != high) {
        add_range(map, low + 1, low + 1, high - low - 1);
        add_range(map, high, low, 1);
    }
    add_range(map, high + 1, high + 1, UINT32_MAX - high - 1);
    snprintf(path, sizeof path, "/proc/%d/%s", pid, file);
    return file_write(AT_FDCWD, path, map);
}

static int set_up_namespace(pid_t pid, uint32_t stored_id, const Account *account) {
    char path[64];

    int r = write_map(pid, "uid_map", stored_id, account->uid);
    if (r < 0)
        return r;
    r = write_map(pid, "gid_map", stored_id, account->gid);
    if (r < 0)
        return r;
    snprintf(path, sizeof path, "/proc/%d/ns/user", pid);
    return posix_result(open(path, O_RDONLY | O_CLOEXEC));
}

static int wait_to_be_killed(void *userdata) {
    return pause();
}

/* A namespace is made only together with a process. Its descriptor then keeps it. */
int id_swap_open(uint32_t stored_id, const Account *account) {
    static _Alignas(16) char stack[STACK_SIZE];

    pid_t pid = clone(wait_to_be_killed, stack + sizeof stack, CLONE_NEWUSER | SIGCHLD, NULL);
    if (pid < 0)
        return -errno;
    int namespace = set_up_namespace(pid, stored_id, account);
    (void)kill(pid, SIGKILL);
    (void)process_wait(pid);
    return namespace;
}
