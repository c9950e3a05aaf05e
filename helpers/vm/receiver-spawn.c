/* Runs as root: starts the receiver, which writes a job file's Results=, and takes its privileges away.
 *
 * The receiver unpacks what the guest sends. So its root directory is the results folder, it has no
 * capabilities, and it has the file rights of that folder's owner, who may be root. */
#include "receiver-spawn.h"

#include <sys/socket.h>

#include "confine.h"
#include "file.h"
#include "owned-folder.h"
#include "process.h"
#include "receiver.h"
#include "root-setup.h"

static int confine_to_folder(uid_t uid) {
    struct stat folder;

    /* An inherited descriptor, such as that of the run's record, would lead out of the new root. */
    if (close_range(STDERR_FILENO, ~0U, 0) < 0)
        return -errno;
    if (fstat(RECEIVER_FOLDER, &folder) < 0)
        return -errno;
    if (fchdir(RECEIVER_FOLDER) < 0)
        return -errno;
    if (chroot(".") < 0)
        return -errno;
    return confine_user_with_files_of(uid, folder.st_uid, folder.st_gid);
}

static int run_receiver_child(void *userdata) {
    const Spec *spec = userdata;

    int r = confine_to_folder(slot_supervisor_uid(&spec->slot));
    if (r < 0) {
        (void)write_all(RECEIVER_SOCKET, &(ReceiverGreeting){(ReceiverGreeting)-r}, sizeof(ReceiverGreeting));
        return EXIT_FAILURE;
    }
    return receiver_run(&spec->settings);
}

int receiver_spawn(const Spec *spec, Error *error) {
    const Setting *results = &spec->settings.of[KEY_RESULTS];
    int ends[2];

    auto_close int folder = open_owned_folder(results->text, true, error);
    if (folder < 0) {
        error_prefix(error, folder, "%s: Results=%.200s", results->origin, results->text);
        return error_reason(error, folder, "bad_config");
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, errno, "cannot start the process that writes the results");
    auto_close int ours = ends[0], theirs = ends[1];

    int r = process_spawn(&(Spawn){
        .function = run_receiver_child,
        .userdata = (void *)spec,
        .stdio =
            (int[]){[RECEIVER_SOCKET] = theirs, [RECEIVER_FOLDER] = folder, [STDERR_FILENO] = STDIO_CLOSED},
    });
    if (r < 0)
        return error_system(error, r, "cannot start the process that writes the results");
    return take_fd(&ours);
}
