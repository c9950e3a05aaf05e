/* Runs sbx-salvage, which parses the guest's disk, and relays its tree stream to a client. */
#include "salvage-relay.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "format.h"
#include "lifecycle.h"
#include "paths.h"
#include "process.h"
#include "reporting.h"
#include "sandbox-spec.h"
#include "text.h"

/* It counts from the end of the VM. */
#define SALVAGE_TIMEOUT (10 * MINUTE)

typedef struct Salvage {
    pid_t pid;
    /* These are set while a salvage runs. */
    Client *client;
    int pipe;
    sd_event_source *source;
} Salvage;

static Salvage salvage = {.pipe = -1};

bool salvage_is_running(void) {
    return salvage.client != NULL;
}

bool salvage_was_started(void) {
    return salvage.pid > 0;
}

/* The supervisor may not send signals. sbx-salvage dies at its next write, and its CPU time is limited. */
static void stop_salvage(void) {
    usec_t deadline = now(CLOCK_MONOTONIC) + GRACE;

    salvage.source = sd_event_source_disable_unref(salvage.source);
    fd_close(&salvage.pipe);
    salvage.client = NULL;
    if (deadline < lifecycle_deadline())
        lifecycle_set_deadline(deadline);
    (void)waitpid(salvage.pid, NULL, WNOHANG);
}

static size_t room_in_window(void) {
    return LINK_WINDOW - salvage.client->in_flight[STREAM_OUT];
}

static int on_output(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    char block[LINK_CHUNK];
    size_t room = room_in_window();

    if (room == 0)
        return 0;
    ssize_t n = read(fd, block, MIN(room, sizeof block));
    if (n < 0 && errno == EAGAIN)
        return 0;
    if (n > 0) {
        control_send_output(salvage.client, STREAM_OUT, block, (size_t)n);
        return 0;
    }

    /* The outcome is always a success, because the client can tell from the stream whether it is whole. */
    json_t *outcome = outcome_to_json(&(Outcome){.status = STATUS_EXITED}, json_object());
    control_reply(salvage.client, json_pack("{s:o}", "outcome", outcome));
    stop_salvage();
    return 0;
}

/* Gives an absolute path with no "." or ".." in it, and no slash at its end. The root is "". */
static void simplify_path(const char *path, char ret[static PATH_MAX]) {
    size_t used = 0;

    ret[0] = '\0';
    for (path += strspn(path, "/"); *path; path += strspn(path, "/")) {
        size_t length = strcspn(path, "/");

        if (length == 2 && text_after(path, "..")) {
            used = used > 0 ? (size_t)(strrchr(ret, '/') - ret) : 0;
            ret[used] = '\0';
        } else if (length != 1 || path[0] != '.')
            used += (size_t)snprintf(ret + used, PATH_MAX - used, "/%.*s", (int)length, path);
        path += length;
    }
}

/* Adds the arguments for the folder that the client has chosen, and returns the disk that holds it. */
static int choose_folder(const ResultsFormat *format, char path[static PATH_MAX], char **argv) {
    simplify_path(format->folder, path);
    bool in_workspace = str_equal(path, "/workspace") || text_after(path, "/workspace/");
    char *relative = path + (in_workspace ? strlen("/workspace") : 0);

    argv[1] = in_workspace ? "changed" : "upper";
    argv[3] = relative + strspn(relative, "/");
    argv[4] = format->lists_deletions ? "report" : "ignore";
    return in_workspace ? sandbox_files()->workspace : sandbox_files()->scratch;
}

static int spawn_salvage(const ResultsFormat *format) {
    Formatted size_max = format_count(format->size_max);
    char *argv[6] = {"sbx-salvage", "changed", format->extended ? size_max.text : NULL};
    char path[PATH_MAX];
    int ends[2];

    int disk = format->folder[0] ? choose_folder(format, path, argv) : sandbox_files()->workspace;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    auto_close int from_child = ends[0], to_parent = ends[1];
    if (fcntl(from_child, F_SETFL, O_NONBLOCK) < 0)
        return -errno;

    /* Standard error is the read-only disk too, so that a hostile disk cannot write to the journal. */
    int pid = process_spawn(&(Spawn){
        .program = SBX_SALVAGE,
        .argv = argv,
        .stdio = (int[]){disk, to_parent, disk},
    });
    if (pid < 0)
        return pid;
    salvage.pid = pid;
    int r = sd_event_add_io(SD_EVENT_DEFAULT, &salvage.source, from_child, EPOLLIN, on_output, NULL);
    if (r < 0)
        return r;
    salvage.pipe = take_fd(&from_child);
    return 0;
}

int salvage_start(Client *client, Error *error) {
    if (salvage_is_running())
        return error_set(error, EBUSY, "another client is salvaging the results");
    int r = spawn_salvage(&client->results_format);
    if (r < 0)
        return error_system(error, r, "cannot start sbx-salvage");
    salvage.client = client;
    lifecycle_set_deadline(lifecycle_milestones()->ended + SALVAGE_TIMEOUT);
    /* A salvage can take long, and the reason must survive if the supervisor is killed meanwhile. */
    report_write_outcome();
    return 0;
}

int salvage_on_client_frame(Client *client, const Frame *frame) {
    if (frame->type == FRAME_CREDIT)
        return control_accept_credit(client, frame);
    /* The client ends the transfer early. */
    if (frame->type == FRAME_KILL) {
        control_reply(client, json_object());
        stop_salvage();
    }
    return 0;
}

void salvage_forget_client(const Client *client) {
    if (salvage.client == client)
        stop_salvage();
}

/* The pipe is read only while the client's window has room. */
void salvage_settle(void) {
    if (salvage_is_running())
        (void)sd_event_source_set_enabled(salvage.source, room_in_window() > 0 ? SD_EVENT_ON : SD_EVENT_OFF);
}

void salvage_done(void) {
    assert(!salvage_is_running());
    salvage = (Salvage){.pipe = -1};
}
