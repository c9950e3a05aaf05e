/* Spreads work on many sandboxes over child processes, because the client library's calls block. */
#include "client-parallel.h"

#include <poll.h>

#include "client-launch.h"
#include "file.h"
#include "process.h"

#define CHILDREN_MAX 16

typedef struct Assignment {
    ParallelWork work;
    uint64_t index;
    void *userdata;
    int result_fd;
} Assignment;

/* Either member is negative if the child could not be started. finish_child() reports that. */
typedef struct Child {
    pid_t pid;
    int result_fd;
} Child;

static int run_assignment(void *userdata) {
    const Assignment *assignment = userdata;
    json_t *result = assignment->work(assignment->index, assignment->userdata);

    /* json_dumpfd() would make a system call for each token. */
    auto_free char *text = json_dumps(result, JSON_COMPACT);
    if (!text || write_all(assignment->result_fd, text, strlen(text)) < 0)
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}

static Child start_child(ParallelWork work, uint64_t index, void *userdata) {
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return (Child){.pid = -1, .result_fd = -1};

    Assignment assignment = {.work = work, .index = index, .userdata = userdata, .result_fd = ends[1]};
    pid_t pid = process_spawn(&(Spawn){.function = run_assignment, .userdata = &assignment});
    close(ends[1]);
    return (Child){.pid = pid, .result_fd = ends[0]};
}

static int read_result(int fd, json_t **ret) {
    auto_free char *text = NULL;
    size_t size;

    int r = fd_read_all(fd, JSON_FILE_MAX, &text, &size);
    if (r < 0)
        return r;
    return json_parse_object(text, size, ret);
}

/* Waits for a child, and appends its result or returns its error. */
static int finish_child(Child child, json_t *results, Error *error) {
    auto_json json_t *result = NULL;

    int r = read_result(child.result_fd, &result);
    fd_close(&child.result_fd);
    if (child.pid > 0)
        (void)process_wait(child.pid);
    if (r < 0) {
        error_set(error, EREMOTE, "a process of the client could not start, or was killed");
        return error_reason(error, EREMOTE, "host_error");
    }

    r = message_to_error(result, error);
    if (r < 0)
        return r;
    if (json_array_append(results, result) < 0)
        return error_oom(error);
    return 0;
}

/* The work on a sandbox also waits for systemd and for the disk, so one child would not keep a core busy. */
static uint64_t children_at_once(void) {
    long cores = sysconf(_SC_NPROCESSORS_ONLN);

    if (cores < 1)
        return 1;
    return MIN(2 * (uint64_t)cores, CHILDREN_MAX);
}

static bool was_interrupted(void) {
    return poll(&(struct pollfd){.fd = client_interrupt_fd(), .events = POLLIN}, 1, 0) > 0;
}

int parallel_run(uint64_t count, ParallelWork work, void *userdata, json_t *results, Error *error) {
    uint64_t width = children_at_once();
    Child children[CHILDREN_MAX] = {0};
    uint64_t started = 0;
    uint64_t finished = 0;
    int r = 0;

    while (r >= 0 && finished < count) {
        for (; started < MIN(count, finished + width); started++)
            children[started % CHILDREN_MAX] = start_child(work, started, userdata);

        r = finish_child(children[finished % CHILDREN_MAX], results, error);
        finished++;
        if (was_interrupted())
            r = -EINTR;
    }

    /* After a failure, the caller still needs the results of the other children in order to undo their work.
     */
    for (; finished < started; finished++)
        (void)finish_child(children[finished % CHILDREN_MAX], results, &(Error){0});
    return r;
}

json_t *parallel_failure(Connection *connection, int code, Error *error) {
    Outcome outcome = client_explain(connection, code, error);

    /* Without an invocation, the name may be that of another sandbox, which must not be stopped. */
    if (connection->invocation[0])
        (void)client_stop(connection, &(Error){0});
    return message_from_error(&outcome.why);
}
