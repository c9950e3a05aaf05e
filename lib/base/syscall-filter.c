/* Builds and loads seccomp filters. */
#include "syscall-filter.h"

#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>

#include <linux/netlink.h>

/* Adds the rules for one name of a list. `number` is the system call that the name stands for. */
typedef int (*RuleAdder)(scmp_filter_ctx filter, const char *name, int number);

/* Newer architectures, such as arm64, lack these calls. Their libc makes the second call for the first. */
typedef struct Substitute {
    const char *old, *new;
    unsigned condition_count;
    struct scmp_arg_cmp conditions[2]; /* These keep the new call to what the old one can do. */
} Substitute;

/* An int may be passed with any upper half, and the kernel ignores that. */
#define INT_IS(place, value)                                                                                 \
    { place, SCMP_CMP_MASKED_EQ, UINT32_MAX, (uint32_t)(value) }

static const Substitute substitutes[] = {
    {"access", "faccessat", 1, {INT_IS(0, AT_FDCWD)}},
    {"alarm", "setitimer", 1, {INT_IS(0, ITIMER_REAL)}},
    {"dup2", "dup3", 1, {INT_IS(2, 0)}},
    {"epoll_wait", "epoll_pwait", 1, {{4, SCMP_CMP_EQ, 0}}},
    {"lstat", "newfstatat", 2, {INT_IS(0, AT_FDCWD), INT_IS(3, AT_SYMLINK_NOFOLLOW)}},
    {"poll", "ppoll", 1, {{3, SCMP_CMP_EQ, 0}}},
    {"readlink", "readlinkat", 1, {INT_IS(0, AT_FDCWD)}},
    {"stat", "newfstatat", 2, {INT_IS(0, AT_FDCWD), INT_IS(3, 0)}},
    {"unlink", "unlinkat", 2, {INT_IS(0, AT_FDCWD), INT_IS(2, 0)}},
    /* Only x86 needs a call to set its thread pointer. */
    {"arch_prctl", NULL},
};

static int allow_if(scmp_filter_ctx filter, int number, struct scmp_arg_cmp condition) {
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 1, condition);
}

/* The list leaves out every command that can make the kernel send a signal, such as F_SETOWN. */
static int allow_fcntl(scmp_filter_ctx filter, int number) {
    static const int commands[] = {F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_DUPFD_CLOEXEC, F_GETLK, F_SETLK};

    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        int r = allow_if(filter, number, SCMP_A1(SCMP_CMP_EQ, commands[i]));
        if (r < 0)
            return r;
    }
    return 0;
}

/* The first version of Landlock checks neither O_TRUNC nor access mode 3, which opens a file for ioctl()
 * alone. These rules allow neither. */
static int allow_plain_open(scmp_filter_ctx filter, int number) {
    static const unsigned modes[] = {O_RDONLY, O_WRONLY, O_RDWR};

    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        int r = allow_if(filter, number, SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE | O_TRUNC, modes[i]));
        if (r < 0)
            return r;
    }
    return 0;
}

static int allow_seqpacket_socket(scmp_filter_ctx filter, int number) {
    const uint32_t without_flags = ~(uint32_t)(SOCK_CLOEXEC | SOCK_NONBLOCK);

    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 2, SCMP_A0(SCMP_CMP_EQ, AF_UNIX),
                            SCMP_A1(SCMP_CMP_MASKED_EQ, without_flags, SOCK_SEQPACKET));
}

/* The list leaves out FIOSETOWN and FIOASYNC, with which a socket can send a signal to another process. */
static int allow_socket_ioctl(scmp_filter_ctx filter, int number) {
    static const unsigned requests[] = {FIONREAD, FIONBIO, SIOCGIFINDEX};

    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        int r = allow_if(filter, number, SCMP_A1(SCMP_CMP_EQ, requests[i]));
        if (r < 0)
            return r;
    }
    return 0;
}

static int allow(scmp_filter_ctx filter, const char *name, int number) {
    if (str_equal(name, "fcntl"))
        return allow_fcntl(filter, number);
    if (str_equal(name, "openat-plain"))
        return allow_plain_open(filter, number);
    if (str_equal(name, "openat-read"))
        return allow_if(filter, number, SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY));
    if (str_equal(name, "socket-seqpacket"))
        return allow_seqpacket_socket(filter, number);
    if (str_equal(name, "socket"))
        return allow_if(filter, number, SCMP_A0(SCMP_CMP_EQ, AF_UNIX));
    if (str_equal(name, "socket-inet"))
        return allow_if(filter, number, SCMP_A0(SCMP_CMP_EQ, AF_INET));
    if (str_equal(name, "socket-inet6"))
        return allow_if(filter, number, SCMP_A0(SCMP_CMP_EQ, AF_INET6));
    if (str_equal(name, "socket-route"))
        return seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 2, SCMP_A0(SCMP_CMP_EQ, AF_NETLINK),
                                SCMP_A2(SCMP_CMP_EQ, NETLINK_ROUTE));
    /* One end of a pair of datagram sockets could still send to any other socket. */
    if (str_equal(name, "socketpair-stream"))
        return allow_if(filter, number,
                        SCMP_A1(SCMP_CMP_MASKED_EQ, ~(unsigned)(SOCK_CLOEXEC | SOCK_NONBLOCK), SOCK_STREAM));
    if (str_equal(name, "fallocate-punch"))
        return allow_if(filter, number, SCMP_A1(SCMP_CMP_EQ, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE));
    if (str_equal(name, "ioctl-socket"))
        return allow_socket_ioctl(filter, number);
    if (str_equal(name, "clone-thread"))
        return allow_if(filter, number, SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD));
    /* A user namespace is the only kind that a process can create without privilege. */
    if (str_equal(name, "clone"))
        return allow_if(filter, number, SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, 0));
    /* Neither of these may make a setuid or setgid file. */
    if (str_equal(name, "fchmod"))
        return allow_if(filter, number, SCMP_A1(SCMP_CMP_MASKED_EQ, S_ISUID | S_ISGID, 0));
    if (str_equal(name, "openat"))
        return allow_if(filter, number, SCMP_A3(SCMP_CMP_MASKED_EQ, S_ISUID | S_ISGID, 0));
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0);
}

static int refuse(scmp_filter_ctx filter, const char *name, int number) {
    if (str_equal(name, "socket"))
        return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), number, 1,
                                SCMP_A0(SCMP_CMP_NE, AF_UNIX));
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), number, 0);
}

/* Fails for a call that has no known substitute, so that no list can go on without it unnoticed. */
static int add_substitute(scmp_filter_ctx filter, const char *name, uint32_t action) {
    for (size_t i = 0; i < COUNT_OF(substitutes); i++) {
        const Substitute *substitute = &substitutes[i];
        if (!str_equal(name, substitute->old))
            continue;
        if (!substitute->new)
            return 0;
        int number = seccomp_syscall_resolve_name(substitute->new);
        return seccomp_rule_add_array(filter, action, number, substitute->condition_count,
                                      substitute->conditions);
    }
    return -ENOSYS;
}

static void release_filter(scmp_filter_ctx *filter) {
    seccomp_release(*filter);
}

static int load_filter(const char *list, uint32_t default_action, uint32_t listed_action,
                       RuleAdder add_rules) {
    auto_free char *names = strdup(list);
    ON_EXIT(release_filter) scmp_filter_ctx filter = seccomp_init(default_action);
    if (!names || !filter)
        return -ENOMEM;

    char *rest = names, *name;
    while ((name = strtok_r(NULL, " ", &rest))) {
        /* In a name such as "socket-inet", the system call is the part before the dash. */
        char call[32];
        snprintf(call, sizeof call, "%.*s", (int)strcspn(name, "-"), name);
        int number = seccomp_syscall_resolve_name(call);
        /* The number is negative for a call that this architecture lacks. */
        int r = number < 0 ? add_substitute(filter, name, listed_action) : add_rules(filter, name, number);
        if (r < 0)
            return r;
    }
    return seccomp_load(filter);
}

int confine_system_calls(const char *allowed) {
    char all[4096];

    /* libc makes these two calls during any library's one-time set-up, and aborts if they fail. */
    int length = snprintf(all, sizeof all, "futex rt_sigprocmask %s", allowed);
    if (length >= (int)sizeof all)
        return -E2BIG;
    return load_filter(all, SCMP_ACT_ERRNO(EPERM), SCMP_ACT_ALLOW, allow);
}

int confine_refuse_system_calls(const char *refused) {
    return load_filter(refused, SCMP_ACT_ALLOW, SCMP_ACT_ERRNO(ENOSYS), refuse);
}
