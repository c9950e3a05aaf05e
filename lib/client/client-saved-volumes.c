#include "client-saved-volumes.h"

#include "client-ask.h"
#include "file.h"

/* An owner cannot open a volume's disk, and gets a descriptor that cannot be made writable. */
static int open_shared_volume(const json_t *attachment, Error *error) {
    const char *name = json_get_text(attachment, "name", "");
    auto_connection Connection unnamed = CONNECTION_NONE;

    if (json_get_number(attachment, "owner", UINT32_MAX) != geteuid()) {
        error_set(error, EPERM, "the snapshot needs the volume %s, which is another user's", name);
        return error_reason(error, EPERM, "no_volume");
    }
    json_t *arguments = json_pack("{s:s,s:I}", "volume", name, "created_usec",
                                  (json_int_t)json_get_number(attachment, "created_usec", 0));
    int r = client_ask(&unnamed, &(LaunchRequest){.verb = "open_volume", .arguments = arguments}, error);
    if (r < 0)
        return r;
    if (unnamed.run < 0)
        return error_set(error, EBADF, "sbx-launch did not open the volume %s", name);
    return take_fd(&unnamed.run);
}

static int open_disk(int snapshot, const json_t *attachment, size_t index, Error *error) {
    if (!attachment_drive_is_writable(attachment) && !attachment_is_imported(attachment))
        return open_shared_volume(attachment, error);

    int disk = openat(snapshot, volume_drive_name(index).text, O_RDONLY | O_CLOEXEC);
    if (disk < 0)
        return error_system(error, errno, "cannot read its copy of the volume %s",
                            json_get_text(attachment, "name", ""));
    return disk;
}

int client_open_saved_volumes(int snapshot, const json_t *info, SavedVolumes *volumes, Error *error) {
    const json_t *attachments = json_object_get(json_object_get(info, "machine"), MACHINE_VOLUMES);

    for (size_t i = 0; i < MIN(json_array_size(attachments), VOLUME_MOUNTS_MAX); i++) {
        int disk = open_disk(snapshot, json_array_get(attachments, i), i, error);
        if (disk < 0)
            return disk;
        volumes->disks[volumes->count] = disk;
        volumes->count++;
    }
    return 0;
}

void saved_volumes_done(SavedVolumes *volumes) {
    for (size_t i = 0; i < volumes->count; i++)
        fd_close(&volumes->disks[i]);
    volumes->count = 0;
}
