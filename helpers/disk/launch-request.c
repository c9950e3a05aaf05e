#include "launch-request.h"

#include <sys/file.h>

#include "file.h"
#include "message.h"
#include "paths.h"
#include "slot.h"
#include "unit.h"

int launch_request_take(const char *name, json_t **ret) {
    JobPath path = job_path(SBX_REQUESTS_DIR, name, "");
    auto_free char *text = NULL;
    size_t size;

    auto_close int fd = open(path.text, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0)
        return -errno;
    if (unlink(path.text) < 0)
        return -errno;
    /* sbx-launch keeps a request locked while it waits for the unit. An unlocked one was left by a launcher
     * that died, either after it started this unit or before somebody else did. Nothing tells the two apart,
     * so the start must fail. Without the request, it would be root's. */
    if (flock(fd, LOCK_SH | LOCK_NB) == 0)
        return -EOWNERDEAD;

    int r = fd_read_all(fd, 2 * DATAGRAM_MAX, &text, &size);
    if (r < 0)
        return r;
    r = json_parse_object(text, size, ret);
    if (r < 0)
        return r;
    return take_fd(&fd);
}

/* sbx-launch reads the answer once systemd has finished with the start. The file is in RAM, so this works
 * when the disk is full. */
void launch_request_answer(int fd, const char *invocation, const Error *refusal) {
    auto_json json_t *answer = refusal ? message_from_error(refusal) : json_object();

    if (json_object_set_new(answer, "invocation", json_string(invocation)) < 0)
        return;
    if (fd < 0 || ftruncate(fd, 0) < 0)
        return;
    (void)lseek(fd, 0, SEEK_SET);
    (void)json_dumpfd(answer, fd, JSON_COMPACT);
}

/* If systemd cannot be asked, the unit may be about to start. */
static bool may_start(const char *name) {
    auto_bus sd_bus *bus = NULL;
    ON_EXIT(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    const char *job_type;

    if (manager_connect(&bus, &(Error){0}) < 0)
        return true;
    if (manager_call(bus, "ListUnitsByNames", &reply, &(Error){0}, "as", 1, job_unit(name).text) < 0)
        return true;
    if (sd_bus_message_read(reply, "a(ssssssouso)", 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
                            &job_type, NULL) < 0)
        return true;
    return str_equal(job_type, "start") || str_equal(job_type, "restart");
}

void launch_request_remove_stale(const char *name) {
    JobPath path = job_path(SBX_REQUESTS_DIR, name, "");

    /* sbx-launch takes the folder's lock before it puts a new request under this name. */
    auto_close int folder = dir_open(AT_FDCWD, SBX_REQUESTS_DIR);
    if (flock(folder, LOCK_EX) < 0)
        return;
    auto_close int fd = open(path.text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) == 0 && !may_start(name))
        (void)unlink(path.text);
}

void launch_requests_sweep(void) {
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, SBX_REQUESTS_DIR);
    char name[NAME_LENGTH_MAX + 1];

    DIR_EACH (entry, stream)
        if (job_name_from_entry(entry->d_name, JOB_SUFFIX, name))
            launch_request_remove_stale(name);
}
