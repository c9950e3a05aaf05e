/* Mounts the workspace disk read-only at boot, and for writing when a client claims the sandbox. */
#include "workspace-mount.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include "account.h"
#include "agent-paths.h"
#include "boot.h"

/* This stays set in a snapshot of a claimed sandbox. Its clones keep the workspace as it is. */
static bool is_open;

static int mount_workspace(unsigned long flags) {
    return posix_result(
        mount(WORKSPACE_DISK, WORKSPACE, "ext4", MS_NOATIME | MS_NODEV | flags, "noinit_itable"));
}

static int mount_for_first_time(void) {
    int r = mount_workspace(0);
    if (r < 0)
        return r;
    (void)rmdir(WORKSPACE "/lost+found");
    return 0;
}

int workspace_prepare(void) {
    is_open = boot_has_used_disks();
    if (is_open)
        return mount_workspace(0);

    int r = mount_for_first_time();
    if (r < 0)
        return r;
    return mount_workspace(MS_REMOUNT | MS_RDONLY);
}

/* The host has written a new file system to the disk. The old mount is read-only, so unmounting it writes
 * nothing over the new content. BLKFLSBUF drops the old blocks from the kernel's cache. */
static int mount_replaced_disk(void) {
    if (umount(WORKSPACE) < 0)
        return -errno;

    auto_close int disk = open(WORKSPACE_DISK, O_RDONLY | O_CLOEXEC);
    if (disk < 0)
        return -errno;
    if (ioctl(disk, BLKFLSBUF) < 0)
        return -errno;
    fd_close(&disk);
    return mount_for_first_time();
}

static int change_owner(const Account *owner) {
    return posix_result(chown(WORKSPACE, owner->uid, owner->gid));
}

static int make_writable(const Account *owner, bool disk_was_replaced) {
    int r;

    if (disk_was_replaced)
        r = mount_replaced_disk();
    else
        r = mount_workspace(MS_REMOUNT);
    if (r < 0)
        return r;
    return change_owner(owner);
}

int workspace_close(Error *error) {
    int r = mount_workspace(MS_REMOUNT | MS_RDONLY);
    if (r < 0)
        return error_system(error, r, "cannot make the workspace read-only");
    is_open = false;
    return 0;
}

int workspace_open(const Frame *claim, Error *error) {
    Account owner;

    int r = account_find(frame_field(claim, "user", NULL) ?: "", &owner, error);
    if (r < 0)
        return r;
    if (!is_open)
        r = make_writable(&owner, frame_number(claim, "workspace", 0));
    else if (frame_number(claim, "new_owner", 0))
        r = change_owner(&owner);
    if (r < 0)
        return error_system(error, r, "cannot mount the workspace");
    is_open = true;
    return 0;
}
