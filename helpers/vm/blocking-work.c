/* Runs blocking work in a child, so that the supervisor keeps its deadlines meanwhile and survives whatever
 * happens to that child. */
#include "blocking-work.h"

#include <signal.h>

#include <systemd/sd-event.h>

#include "file.h"
#include "lifecycle.h"
#include "process.h"

#define WORK_SECONDS_MAX 1800
#define KEPT_DESCRIPTORS_MAX 31

/* What the child writes to its pipe. It is smaller than PIPE_BUF, so it arrives in one piece. */
typedef struct WorkResult {
    int code;
    Error error;
} WorkResult;

typedef struct WorkChild {
    BlockingWork work;
    int result_pipe;
} WorkChild;

static struct {
    pid_t pid;
    sd_event_source *source;
    BlockingWorkDone on_done;
} running;

bool blocking_work_is_running(void) {
    return running.source != NULL;
}

/* This is set only in the child. */
static int result_pipe = -1;

int blocking_work_keep_only(const int *fds, size_t count) {
    int kept[KEPT_DESCRIPTORS_MAX + 1] = {result_pipe};

    assert(result_pipe >= 0 && count <= KEPT_DESCRIPTORS_MAX);
    memcpy(kept + 1, fds, count * sizeof *fds);
    return process_close_all_except(kept, count + 1);
}

static int run_work_child(void *userdata) {
    const WorkChild *child = userdata;
    WorkResult result = {0};

    (void)signal(SIGALRM, SIG_DFL);
    alarm(WORK_SECONDS_MAX);
    result_pipe = child->result_pipe;
    result.code = child->work(&result.error);
    int r = write_all(child->result_pipe, &result, sizeof result);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int on_result(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    WorkResult result;

    if (read(fd, &result, sizeof result) != sizeof result) {
        result.error = (Error){0};
        result.code = error_set(&result.error, EIO, "the process that did the work was killed");
    }
    running.source = sd_event_source_disable_unref(running.source);
    close(fd);
    (void)process_wait(running.pid);
    if (!lifecycle_is_ending())
        running.on_done(result.code, &result.error);
    return 0;
}

static int spawn_work_child(BlockingWork work) {
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    auto_close int from_child = ends[0], to_parent = ends[1];

    /* The child comes last. After a failure the guest goes on, so no child may be at work on its files. */
    int r = sd_event_add_io(SD_EVENT_DEFAULT, &running.source, from_child, EPOLLIN, on_result, NULL);
    if (r < 0)
        return r;
    running.pid =
        process_spawn(&(Spawn){.function = run_work_child, .userdata = &(WorkChild){work, to_parent}});
    if (running.pid < 0) {
        running.source = sd_event_source_disable_unref(running.source);
        return running.pid;
    }
    /* on_result() closes it. */
    take_fd(&from_child);
    return 0;
}

void blocking_work_start(BlockingWork work, BlockingWorkDone on_done) {
    Error error = {0};

    assert(!running.source);
    running.on_done = on_done;
    int r = spawn_work_child(work);
    if (r < 0) {
        error_system(&error, r, "cannot start a process");
        on_done(r, &error);
    }
}
