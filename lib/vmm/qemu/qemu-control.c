/* Saves and resumes a QEMU guest over QMP. The devices and the RAM are saved separately, so that the RAM is a
 * plain image that any number of clones can map. Despite its name, xen-save-devices-state needs no Xen. */
#include <poll.h>

#include "arch.h"
#include "control-socket.h"
#include "file.h"
#include "qemu-control.h"

/* How many other messages may come before the reply to a command. */
#define EVENTS_MAX 64

/* Sends a command with its name as its id. Takes ownership of `arguments`, which may be NULL. A failure shows
 * as a missing reply. */
static void send_command(int monitor, const char *name, json_t *arguments) {
    auto_json json_t *command =
        json_pack("{s:s,s:s,s:o*}", "execute", name, "id", name, "arguments", arguments);
    auto_free char *text = json_dumps(command, JSON_COMPACT);

    if (text)
        (void)write_all(monitor, text, strlen(text));
}

/* Reads a byte at a time, so that the next message stays in the socket. */
static json_t *read_message(int monitor) {
    char line[VMM_REPLY_MAX];
    size_t size;

    for (size = 0; size < sizeof line; size++) {
        ssize_t n = read(monitor, line + size, 1);
        if (n != 1 || line[size] == '\n')
            break;
    }
    return json_loadb(line, size, 0, NULL);
}

static int await_reply(int monitor, const char *name, Error *error) {
    for (int i = 0; i < EVENTS_MAX; i++) {
        auto_json json_t *message = read_message(monitor);
        if (!message)
            break;
        if (!str_equal(json_get_text(message, "id", ""), name))
            continue;
        if (json_object_get(message, "return"))
            return 0;
        const json_t *failure = json_object_get(message, "error");
        if (failure)
            return error_set(error, EIO, "QEMU refused %s: %.300s", name, json_get_text(failure, "desc", ""));
    }
    return error_set(error, EIO, "QEMU did not answer %s", name);
}

static int call(int monitor, const char *name, json_t *arguments, Error *error) {
    send_command(monitor, name, arguments);
    return await_reply(monitor, name, error);
}

static int open_monitor(const VmmHandle *vmm, Error *error) {
    auto_close int monitor = vmm_connect(vmm, error);
    if (monitor < 0)
        return monitor;
    int r = call(monitor, "qmp_capabilities", NULL, error);
    if (r < 0)
        return r;
    return take_fd(&monitor);
}

/* The VMM could have replaced the pipe with a link or with another kind of file. */
static int open_pipe(const VmmHandle *vmm, Error *error) {
    struct stat st = {0};

    auto_close int fd = openat(vmm->control, QEMU_PIPE, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0)
        (void)fstat(fd, &st);
    if (!S_ISFIFO(st.st_mode))
        return error_set(error, EIO, "the pipe in the VMM's jail is gone");
    return take_fd(&fd);
}

static int save_range(int monitor, int pipe, uint64_t address, uint64_t size, int to, uint64_t offset,
                      Error *error) {
    send_command(monitor, "pmemsave",
                 json_pack("{s:I,s:I,s:s}", "val", (json_int_t)address, "size", (json_int_t)size, "filename",
                           CONTROL_IN_JAIL(QEMU_PIPE)));
    int r = vmm_keep_memory(pipe, to, offset, size, monitor, error);
    if (r < 0) {
        (void)await_reply(monitor, "pmemsave", &(Error){0});
        return r;
    }
    return await_reply(monitor, "pmemsave", error);
}

static int save_memory(int monitor, int pipe, uint64_t memory, int to, Error *error) {
    uint64_t low = MIN(memory, ARCH_QEMU_LOW_MEMORY);

    int r = low > 0 ? save_range(monitor, pipe, 0, low, to, 0, error) : 0;
    if (r < 0)
        return r;
    if (low == memory)
        return 0;
    return save_range(monitor, pipe, ARCH_QEMU_HIGH_MEMORY, memory - low, to, low, error);
}

static int qemu_stop(const VmmHandle *vmm, Error *error) {
    auto_close int monitor = open_monitor(vmm, error);
    if (monitor < 0)
        return monitor;
    return call(monitor, "stop", NULL, error);
}

static int stop_and_save_state(const VmmHandle *vmm, int monitor, int to_state, Error *error) {
    auto_close int state = vmm_offer_state_file(vmm, error);
    if (state < 0)
        return state;

    int r = call(monitor, "stop", NULL, error);
    if (r < 0)
        return r;
    json_t *arguments = json_pack("{s:s,s:b}", "filename", CONTROL_IN_JAIL(CONTROL_STATE), "live", false);
    r = call(monitor, "xen-save-devices-state", arguments, error);
    if (r < 0)
        return r;
    return vmm_keep_state(state, to_state, error);
}

static int qemu_save_state(const VmmHandle *vmm, int to_state, Error *error) {
    auto_close int monitor = open_monitor(vmm, error);
    if (monitor < 0)
        return monitor;
    return stop_and_save_state(vmm, monitor, to_state, error);
}

static int qemu_save(const VmmHandle *vmm, uint64_t memory, int to_state, int to_memory, Error *error) {
    auto_close int monitor = open_monitor(vmm, error);
    if (monitor < 0)
        return monitor;
    auto_close int pipe = open_pipe(vmm, error);
    if (pipe < 0)
        return pipe;

    int r = stop_and_save_state(vmm, monitor, to_state, error);
    if (r < 0)
        return r;
    return save_memory(monitor, pipe, memory, to_memory, error);
}

/* After a save that was cut short, QEMU may be blocked in writing to the pipe, and answers nothing until that
 * write is done. This discards what it writes, until it speaks on the monitor. */
static void drain_pipe(const VmmHandle *vmm, int monitor) {
    auto_close int pipe = open_pipe(vmm, &(Error){0});
    struct pollfd fds[] = {{monitor, POLLIN, 0}, {pipe, POLLIN, 0}};
    static char discarded[64 * KIB];

    while (poll(fds, COUNT_OF(fds), -1) > 0) {
        if (fds[0].revents)
            return;
        if (read(pipe, discarded, sizeof discarded) <= 0)
            return;
    }
}

static int qemu_resume(const VmmHandle *vmm, bool saved, Error *error) {
    auto_close int monitor = vmm_connect(vmm, error);

    if (monitor < 0)
        return monitor;
    if (!saved)
        drain_pipe(vmm, monitor);
    send_command(monitor, "qmp_capabilities", NULL);
    send_command(monitor, "cont", NULL);
    return await_reply(monitor, "cont", error);
}

const VmmControl qemu_control = {
    .memory = {.low_max = UINT64_MAX},
    .stop = qemu_stop,
    .save_state = qemu_save_state,
    .save = qemu_save,
    .resume = qemu_resume,
};
