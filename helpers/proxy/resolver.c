/* Looks names up in /etc/hosts, and then asks the name servers of resolv.conf. The C library's calls block,
 * so each lookup runs in a child.
 *
 * The resolver keeps the host's root, because either file can be replaced at any time, or be a link to
 * anywhere. Its filters take the place of a private root: it can only read files, and a child can no longer
 * do even that when it gets a name server's reply. It is in the host's network namespace, with the host's
 * abstract sockets, so it may make no AF_UNIX socket. That rules out the other modules of nsswitch.conf. */
#include "resolver.h"

#include <netdb.h>
#include <nss.h>
#include <resolv.h>
#include <sys/wait.h>

#include "confine.h"
#include "lookup.h"
#include "network-plan.h"
#include "process.h"
#include "syscall-filter.h"

#define PROXY_FD STDIN_FILENO
#define LOOKUPS_MAX 16
#define LOOKUP_SECONDS 20

/* The C library needs these system calls. */
#define ALLOWED_CALLS                                                                                        \
    "access alarm brk clock_gettime clone close connect epoll_create1 epoll_ctl epoll_wait exit_group "      \
    "faccessat faccessat2 fcntl fstat futex getegid geteuid getgid getpid getrandom getsockname getsockopt " \
    "gettid getuid ioctl lseek madvise mmap mprotect mremap munmap newfstatat openat-read poll ppoll prctl " \
    "pread64 read recvfrom recvmsg restart_syscall rt_sigprocmask seccomp sendmmsg sendmsg sendto "          \
    "set_robust_list setsockopt socket-inet socket-inet6 statx uname wait4 write writev"

/* Those of them that take a path. */
#define FILE_CALLS "access faccessat faccessat2 newfstatat openat statx"

static int code_of_getaddrinfo(int result) {
    if (result == 0 || result == EAI_NODATA)
        return ns_r_noerror;
    return result == EAI_NONAME ? ns_r_nxdomain : ns_r_servfail;
}

/* `source` is a module of nsswitch.conf that is built into the C library. */
static void find_addresses(Lookup *lookup, const char *source) {
    struct addrinfo wanted = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, *found = NULL;

    if (__nss_configure_lookup("hosts", source) < 0)
        return;
    int r = getaddrinfo(lookup->question.name, NULL, &wanted, &found);
    lookup->code = code_of_getaddrinfo(r);
    for (; found && lookup->count < DNS_ADDRESSES_MAX; found = found->ai_next) {
        const struct sockaddr_in *address = (const struct sockaddr_in *)found->ai_addr;
        lookup->addresses[lookup->count++] = ntohl(address->sin_addr.s_addr);
    }
}

/* Cuts a reply off after its answer section, because the sections that follow could give away private
 * addresses. Returns the size that is left, or 0 if the reply is malformed. */
static uint32_t keep_answers(uint8_t *reply, int size) {
    ns_msg message;
    ns_rr last;

    if (ns_initparse(reply, size, &message) < 0)
        return 0;
    if (ns_parserr(&message, ns_s_an, ns_msg_count(message, ns_s_an) - 1, &last) < 0)
        return 0;
    /* The header ends with the counts of those two sections. */
    memset(reply + DNS_HEADER_SIZE - 4, 0, 4);
    return (uint32_t)(last.rdata + last.rdlength - reply);
}

/* Returns the response code. */
static int find_records(Lookup *lookup) {
    int size =
        res_query(lookup->question.name, ns_c_in, lookup->question.type, lookup->reply, sizeof lookup->reply);

    if (size <= 0 && h_errno == NO_DATA)
        return ns_r_noerror;
    if (size <= 0 && h_errno == HOST_NOT_FOUND)
        return ns_r_nxdomain;
    if (size <= 0 || (size_t)size > sizeof lookup->reply)
        return ns_r_servfail;
    lookup->reply_size = keep_answers(lookup->reply, size);
    return lookup->reply_size > 0 ? ns_r_noerror : ns_r_servfail;
}

static void look_up(Lookup *lookup) {
    lookup->code = ns_r_servfail;
    if (res_init() != 0)
        return;
    /* A search domain would turn an allowed name into one that is not allowed. Changing the options stops the
     * library from reading resolv.conf again, so only a child does it. */
    _res.options &= ~(unsigned long)(RES_DNSRCH | RES_DEFNAMES);
    if (lookup->question.type == ns_t_a)
        find_addresses(lookup, "files");
    if (lookup->count > 0)
        return;

    lookup->code = ns_r_servfail;
    if (confine_refuse_system_calls(FILE_CALLS) < 0)
        return;
    if (lookup->question.type == ns_t_a)
        find_addresses(lookup, "dns");
    else
        lookup->code = find_records(lookup);
}

/* The proxy parses the guest's bytes and may have been taken over, so its checks are repeated here. The plan
 * is read for each lookup, so that an update stops DNS whether or not the proxy obeys it. Returns as
 * lookup_judge() does. */
static int judge(const char *job, const Question *question) {
    ON_EXIT(network_plan_done) NetworkPlan plan = {0};
    char normalized[HOST_NAME_SIZE];

    if (!host_name_normalize(question->name, strnlen(question->name, HOST_NAME_SIZE), normalized))
        return ns_r_nxdomain;
    if (!str_equal(normalized, question->name))
        return ns_r_nxdomain;
    if (network_plan_read(job, &plan) < 0)
        return ns_r_servfail;
    return lookup_judge(&plan.policy, question);
}

typedef struct JobLookup {
    const char *job;
    Lookup lookup;
} JobLookup;

static int answer_in_child(void *userdata) {
    JobLookup *asked = userdata;
    Lookup *lookup = &asked->lookup;

    alarm(LOOKUP_SECONDS);
    lookup->count = 0;
    lookup->reply_size = 0;
    lookup->code = judge(asked->job, &lookup->question);
    if (lookup->code == -EAGAIN)
        look_up(lookup);
    if (send(PROXY_FD, lookup, LOOKUP_SIZE(lookup), 0) < 0)
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}

/* Reaps the children that have ended, and waits for one if too many run. Returns how many still run. */
static unsigned reap_children(unsigned running) {
    while (running > 0) {
        int options = running < LOOKUPS_MAX ? WNOHANG : 0;
        if (waitpid(-1, NULL, options) <= 0)
            break;
        running--;
    }
    return running;
}

static void serve(const char *job) {
    static JobLookup asked;
    unsigned running = 0;

    asked.job = job;
    while (recv(PROXY_FD, &asked.lookup, LOOKUP_HEADER_SIZE, 0) == LOOKUP_HEADER_SIZE) {
        running = reap_children(running);
        int pid = process_spawn(&(Spawn){.function = answer_in_child, .userdata = &asked});
        if (pid > 0)
            running++;
    }
}

static int set_up(const char *job) {
    ON_EXIT(network_plan_done) NetworkPlan plan = {0};

    /* A plan that cannot be read should fail the start, and not each lookup. */
    int r = network_plan_read(job, &plan);
    if (r < 0)
        return r;
    return confine_system_calls(ALLOWED_CALLS);
}

int resolver_run(const char *job) {
    assert_unprivileged();
    int r = set_up(job);
    resolver_announce(r);
    if (r < 0)
        return EXIT_FAILURE;
    serve(job);
    return EXIT_SUCCESS;
}

void resolver_announce(int result) {
    uint8_t code = (uint8_t)-result;
    (void)send(PROXY_FD, &code, sizeof code, 0);
}

int resolver_await_start(int resolver) {
    uint8_t code;

    if (read(resolver, &code, sizeof code) != sizeof code)
        return -EIO;
    return -code;
}
