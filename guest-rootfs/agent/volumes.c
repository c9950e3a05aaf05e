#include "volumes.h"

#include <sys/ioctl.h>
#include <sys/mount.h>

#include "agent-paths.h"
#include "cgroup.h"
#include "ext4-superblock.h"
#include "file.h"
#include "id-swap.h"
#include "text.h"

/* linux/fs.h has these, but cannot be included together with sys/mount.h. */
#define FREEZE_FILE_SYSTEM _IOWR('X', 119, int)
#define THAW_FILE_SYSTEM _IOWR('X', 120, int)

#define VOLUMES_MAX 8
#define BLOCK_SIZE_DIRECT 4096

/* What changes in the superblock when another guest mounts the disk, or this one thaws it. */
typedef struct Stamp {
    uint8_t uuid[16], mount_count[2], features;
} Stamp;

typedef struct Volume {
    char device[16], path[256];
    bool read_only, is_frozen, has_stamp;
    int top; /* A descriptor of its top folder. */
    Stamp stamp;
} Volume;

static Volume volumes[VOLUMES_MAX];
static size_t volume_count;

#define VOLUME_EACH(volume) for (Volume * (volume) = volumes; (volume) < volumes + volume_count; (volume)++)

/* Mounting */

static bool is_in_workspace(const char *path) {
    return text_after(path, WORKSPACE "/") != NULL;
}

/* Makes the folder as mkdir -p does. It follows no link, because the host has checked only the path as it is
 * written. */
static int open_mount_point(const char *path, const Account *user) {
    auto_close int folder = dir_open(AT_FDCWD, "/");
    char components[sizeof volumes->path], *rest = components, *name;
    /* There, the user must be able to write beside the volume, as in ~/.cache beside ~/.cache/pip. */
    bool is_users = is_in_workspace(path) || text_after(path, "/home/");

    snprintf(components, sizeof components, "%s", path);
    while (folder >= 0 && (name = strtok_r(NULL, "/", &rest))) {
        auto_close int parent = take_fd(&folder);

        int r = posix_result(mkdirat(parent, name, 0755));
        if (r < 0 && r != -EEXIST)
            return r;
        if (r == 0 && is_users && fchownat(parent, name, user->uid, user->gid, AT_SYMLINK_NOFOLLOW) < 0)
            return -errno;
        folder = dir_open(parent, name);
    }
    return take_fd(&folder);
}

static bool is_empty(int folder) {
    auto_closedir DIR *stream = dir_stream(folder, ".");

    return stream && !dir_next(stream);
}

static int configure(int context, const Volume *volume) {
    if (fsconfig(context, FSCONFIG_SET_STRING, "source", volume->device, 0) < 0)
        return -errno;
    if (fsconfig(context, FSCONFIG_SET_FLAG, volume->read_only ? "ro" : "rw", NULL, 0) < 0)
        return -errno;
    if (fsconfig(context, FSCONFIG_SET_FLAG, "noinit_itable", NULL, 0) < 0)
        return -errno;
    /* The superblock could otherwise ask for a panic at the first error. */
    if (fsconfig(context, FSCONFIG_SET_STRING, "errors", "remount-ro", 0) < 0)
        return -errno;
    return posix_result(fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0));
}

/* Returns a mount that is not attached yet. An earlier guest wrote the disk, so its setuid programs and its
 * devices count for nothing. */
static int open_file_system(const Volume *volume) {
    unsigned attributes = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOATIME;

    auto_close int context = fsopen("ext4", FSOPEN_CLOEXEC);
    if (context < 0)
        return -errno;
    int r = configure(context, volume);
    if (r < 0)
        return r;
    if (volume->read_only)
        attributes |= MOUNT_ATTR_RDONLY;
    return posix_result(fsmount(context, FSMOUNT_CLOEXEC, attributes));
}

/* This gives the user the files of every earlier sandbox's user, and changes none of them. */
static int give_to_user(int mount, const Account *user) {
    if (user->uid == VOLUME_USER_ID && user->gid == VOLUME_USER_ID)
        return 0;
    auto_close int namespace = id_swap_open(VOLUME_USER_ID, user);
    if (namespace < 0)
        return namespace;
    struct mount_attr mapping = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t) namespace};
    return posix_result(mount_setattr(mount, "", AT_EMPTY_PATH, &mapping, sizeof mapping));
}

/* Returns a descriptor of the volume's top folder. */
static int attach(const Volume *volume, int point, const Account *user) {
    auto_close int mount = open_file_system(volume);
    if (mount < 0)
        return mount;
    int r = give_to_user(mount, user);
    if (r < 0)
        return r;
    if (move_mount(mount, "", point, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return -errno;
    return dir_open(mount, ".");
}

static int mount_volume(Volume *volume, const Account *user, Error *error) {
    auto_close int point = open_mount_point(volume->path, user);
    if (point == -ELOOP || point == -ENOTDIR)
        return error_set(error, point, "cannot mount a volume at %s, because a file or a link is in the way",
                         volume->path);
    if (point < 0)
        return error_system(error, point, "cannot make the folder %s for a volume", volume->path);
    /* The results would report the hidden files as deleted. */
    if (is_in_workspace(volume->path) && !is_empty(point))
        return error_set(error, ENOTEMPTY, "a volume at %s would hide files of the workspace", volume->path);

    volume->top = attach(volume, point, user);
    if (volume->top < 0)
        return error_system(error, volume->top, "cannot mount the volume at %s", volume->path);
    return 0;
}

int volumes_mount(const Frame *claim, Error *error) {
    const char *field = frame_field(claim, "volume", NULL);
    Account user;

    if (!field || volume_count > 0)
        return 0;
    int r = account_find(frame_field(claim, "user", NULL) ?: "", &user, error);
    if (r < 0)
        return r;
    for (; field && volume_count < VOLUMES_MAX; field = frame_field(claim, "volume", field)) {
        Volume *volume = &volumes[volume_count];
        const char *read_only_path = text_after(field, "ro:");

        volume->read_only = read_only_path != NULL;
        snprintf(volume->path, sizeof volume->path, "%s", read_only_path ?: text_after(field, "rw:") ?: "");
        snprintf(volume->device, sizeof volume->device, DISK_PREFIX "%c",
                 FIRST_VOLUME_LETTER + (int)volume_count);
        r = mount_volume(volume, &user, error);
        if (r < 0)
            return r;
        volume_count++;
    }
    return 0;
}

/* Saving and ending */

/* This reads the disk itself, and not the guest's cache of it. */
static int read_stamp(const Volume *volume, Stamp *ret) {
    static _Alignas(BLOCK_SIZE_DIRECT) uint8_t block[BLOCK_SIZE_DIRECT];

    auto_close int disk = open(volume->device, O_RDONLY | O_DIRECT | O_CLOEXEC);
    if (disk < 0)
        return -errno;
    if (pread(disk, block, sizeof block, 0) != sizeof block)
        return -EIO;
    memcpy(ret->uuid, block + SUPERBLOCK_UUID, sizeof ret->uuid);
    memcpy(ret->mount_count, block + SUPERBLOCK_MOUNT_COUNT, sizeof ret->mount_count);
    ret->features = block[SUPERBLOCK_INCOMPATIBLE_FEATURES];
    return 0;
}

static int freeze(Volume *volume) {
    if (volume->read_only || volume->is_frozen)
        return 0;
    int r = posix_result(ioctl(volume->top, FREEZE_FILE_SYSTEM, 0));
    /* If the workload has frozen it, the workload also thaws it. */
    if (r == -EBUSY)
        return 0;
    volume->is_frozen = r >= 0;
    return r;
}

int volumes_freeze(Error *error) {
    VOLUME_EACH (volume) {
        int r = freeze(volume);
        if (r < 0)
            return error_system(error, r, "cannot write to the volume at %s", volume->path);
        volume->has_stamp = read_stamp(volume, &volume->stamp) >= 0;
    }
    return 0;
}

/* Some kernels report no error for a freeze or a sync once the journal has failed, so the disk is asked. */
static int check_is_flushed(const Volume *volume) {
    Stamp stamp = {0};

    if (syncfs(volume->top) < 0)
        return -errno;
    int r = read_stamp(volume, &stamp);
    if (r < 0)
        return r;
    return stamp.features & SUPERBLOCK_NEEDS_RECOVERY ? -EIO : 0;
}

int volumes_finish(const Frame *order, Error *error) {
    int result = 0;

    /* A process that cannot be frozen is held back by the frozen file system. */
    (void)cgroup_freeze_all(now(CLOCK_MONOTONIC) + frame_number(order, "patience", SECOND));
    VOLUME_EACH (volume) {
        int frozen = freeze(volume);
        int r = volume->read_only ? 0 : check_is_flushed(volume);
        if (r < 0 || frozen < 0)
            result =
                error_system(error, r < 0 ? r : frozen, "cannot write to the volume at %s", volume->path);
    }
    return result;
}

/* The host lets nothing change a volume under a saved guest. This is a second line of defence, for a store
 * that was put back from a backup, or a power cut between storing a pause and giving it up. */
int volumes_check_unchanged(Error *error) {
    VOLUME_EACH (volume) {
        Stamp stamp;

        if (!volume->has_stamp)
            continue;
        int r = read_stamp(volume, &stamp);
        if (r < 0)
            return error_system(error, r, "cannot read the volume at %s", volume->path);
        if (memcmp(&stamp, &volume->stamp, sizeof stamp) != 0)
            return error_set(error, ESTALE, "the volume at %s has changed since the guest was saved",
                             volume->path);
    }
    return 0;
}

void volumes_thaw(void) {
    VOLUME_EACH (volume) {
        if (volume->is_frozen)
            (void)ioctl(volume->top, THAW_FILE_SYSTEM, 0);
        volume->is_frozen = false;
        volume->has_stamp = false;
    }
}

int volumes_open_writable(const char *drive, bool *ret_is_frozen) {
    const char *number = text_after(drive, "volume");
    uint64_t index;

    if (!number || !text_to_number(number, &index) || index >= volume_count || volumes[index].read_only)
        return -ENODEV;
    *ret_is_frozen = volumes[index].is_frozen;
    /* Looking the folder up again would fail if the workload has mounted something over it. */
    return posix_result(fcntl(volumes[index].top, F_DUPFD_CLOEXEC, 0));
}

bool volumes_skip(const char *path, bool is_folder, const void *top) {
    VOLUME_EACH (volume) {
        const char *rest = text_after(volume->path, top);

        if (is_folder && rest && rest[0] == '/' && str_equal(rest + 1, path))
            return true;
    }
    return false;
}
