/* A name that only x86 has must allow on every architecture what it allows on x86, and no more. */
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "process.h"
#include "syscall-filter.h"
#include "test.h"

/* A sanitizer makes these as the process frees memory and exits. */
#define SANITIZER_CALLS "getpid gettid madvise mmap munmap sigaltstack"

typedef struct Trial {
    const char *name;
    int (*same)(void), (*wider)(void);
} Trial;

static int folder = -1;

static int by_access(void) {
    return access(".", F_OK);
}

static int by_faccessat_in_folder(void) {
    return (int)syscall(SYS_faccessat, folder, ".", F_OK);
}

static int by_alarm(void) {
    (void)alarm(1000);
    return alarm(0) > 0 ? 0 : -1;
}

static int by_profiling_timer(void) {
    return setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
}

static int by_dup2(void) {
    return dup2(folder, 100);
}

static int by_dup3(void) {
    return dup3(folder, 100, O_CLOEXEC);
}

static int by_poll(void) {
    return poll(NULL, 0, 0);
}

static int by_poll_with_signal_mask(void) {
    return ppoll(NULL, 0, &(struct timespec){0}, &(sigset_t){0});
}

static int by_readlink(void) {
    char target[16];
    return (int)readlink("link", target, sizeof target);
}

static int by_readlink_in_folder(void) {
    char target[16];
    return (int)readlinkat(folder, "link", target, sizeof target);
}

static int by_unlink(void) {
    return unlink("link");
}

static int by_rmdir(void) {
    return rmdir("folder");
}

static int run_trial(void *userdata) {
    const Trial *trial = userdata;
    char list[128];

    snprintf(list, sizeof list, SANITIZER_CALLS " arch_prctl exit_group %s", trial->name);
    if (confine_system_calls(list) < 0)
        return 1;
    if (trial->same() < 0)
        return 2;
    return trial->wider() < 0 && errno == EPERM ? 0 : 3;
}

static void a_name_allows_the_same_on_each_architecture(void **state) {
    static const Trial trials[] = {
        {"access", by_access, by_faccessat_in_folder},
        {"alarm", by_alarm, by_profiling_timer},
        {"dup2", by_dup2, by_dup3},
        {"poll", by_poll, by_poll_with_signal_mask},
        {"readlink", by_readlink, by_readlink_in_folder},
        {"unlink", by_unlink, by_rmdir},
    };

    /* It has no seccomp. */
    skip_under_user_emulation();
    assert_ok(symlink("target", "link") | mkdir("folder", 0700));
    folder = dir_open(AT_FDCWD, ".");
    for (EACH(trial, trials)) {
        int code = process_wait(process_spawn(&(Spawn){.function = run_trial, .userdata = (void *)trial}));
        if (code != 0)
            fail_msg("%s failed at step %d", trial->name, code);
    }
    fd_close(&folder);
}

static void an_unknown_name_is_an_error(void **state) {
    assert_int_equal(confine_system_calls("read no_such_call"), -ENOSYS);
    assert_int_equal(confine_refuse_system_calls("no_such_call"), -ENOSYS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_name_allows_the_same_on_each_architecture),
        cmocka_unit_test(an_unknown_name_is_an_error),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
