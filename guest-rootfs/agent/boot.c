/* Takes a guest from its initramfs to a complete root file system.
 *
 * A template is saved after this step, and many sandboxes start from it. So nothing here may give the guest
 * an identity, or make the kernel draw one. Above all, nothing may read boot_id. */
#include "boot.h"

#include <sys/mount.h>

#include "agent-paths.h"
#include "boot-modules.h"
#include "cgroup.h"
#include "disk-space.h"
#include "file.h"
#include "freed-memory.h"
#include "identity-rewrite.h"
#include "network-device.h"
#include "python-install.h"
#include "tunnel-listener.h"
#include "unroutable.h"
#include "workspace-mount.h"

#define NEW_ROOT "/new"
#define SCRATCH_RESERVE "/sys/fs/ext4/vdb/reserved_clusters"
#define KERNEL_FS_FLAGS (MS_NOSUID | MS_NODEV | MS_NOEXEC)

/* The target folder is made if it is missing. An entry with no source only makes that folder. */
typedef struct Mount {
    const char *source, *target, *type;
    unsigned long flags;
    const char *options;
} Mount;

static const Mount device_mount = {"devtmpfs", "/dev", "devtmpfs", MS_NOSUID, "mode=755"};

static const Mount disk_mounts[] = {
    {BASE_DISK, "/base", "erofs", MS_RDONLY, NULL},
    {SCRATCH_DISK, "/scratch", "ext4", MS_NOATIME, "noinit_itable"},
};

/* The root is the read-only image, with the scratch disk laid over it. */
static const Mount root_mounts[] = {
    {.target = "/scratch/upper"},
    {.target = "/scratch/work"},
    {"overlay", NEW_ROOT, "overlay", MS_NOATIME,
     "lowerdir=/base,upperdir=/scratch/upper,workdir=/scratch/work"},
    {"/dev", NEW_ROOT "/dev", NULL, MS_MOVE, NULL},
};

static const Mount system_mounts[] = {
    {"proc", "/proc", "proc", KERNEL_FS_FLAGS, NULL},
    {"sysfs", "/sys", "sysfs", KERNEL_FS_FLAGS, NULL},
    {"cgroup2", CGROUP_ROOT, "cgroup2", KERNEL_FS_FLAGS, NULL},
    {"devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
    {"tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777,size=30%"},
    {"tmpfs", "/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=10%"},
    /* This has a file system of its own, so that a workload that has filled /run can still be cloned. */
    {"tmpfs", SHARED_DIR, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=1M"},
    {"tmpfs", HOOKS_DIR, "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777,size=4M"},
};

static const struct {
    const char *path, *target;
} device_links[] = {
    {"/dev/fd", "/proc/self/fd"},
    {"/dev/stdin", "/proc/self/fd/0"},
    {"/dev/stdout", "/proc/self/fd/1"},
    {"/dev/stderr", "/proc/self/fd/2"},
};

static const struct {
    const char *path, *value;
} kernel_settings[] = {
    /* Write dirty pages back soon, because only what is on the disk can be salvaged from a VM that is killed.
     */
    {"/proc/sys/vm/dirty_expire_centisecs", "100"},
    {"/proc/sys/vm/dirty_writeback_centisecs", "100"},
    /* The OOM killer's list of tasks is long, and the guest would stall while the serial console prints it.
     */
    {"/proc/sys/vm/oom_dump_tasks", "0"},
};

static int scratch_fd = -1, base_fd = -1;
static bool has_used_disks;

bool boot_has_used_disks(void) {
    return has_used_disks;
}

int boot_scratch_fd(void) {
    return scratch_fd;
}

int boot_base_fd(void) {
    return base_fd;
}

static int mount_one(const Mount *m) {
    int r = posix_result(mkdir(m->target, 0755));
    if (r < 0 && r != -EEXIST)
        return r;
    if (!m->source)
        return 0;
    return posix_result(mount(m->source, m->target, m->type, m->flags, m->options));
}

static int mount_all(const Mount *mounts, size_t count, Error *error) {
    for (const Mount *m = mounts; m < mounts + count; m++) {
        int r = mount_one(m);
        if (r < 0)
            return error_system(error, r, "cannot mount %s on %s", m->source ?: "a folder", m->target);
    }
    return 0;
}

/* The overlay makes a folder each time that it is mounted, and is read-only if it cannot. A used disk may be
 * full, so it is lent the blocks that ext4 keeps back for its own needs. */
static int mount_used_root(Error *error) {
    auto_free char *reserved = NULL;

    (void)mount_one(&(Mount){"sysfs", "/sys", "sysfs", KERNEL_FS_FLAGS, NULL});
    if (file_read(AT_FDCWD, SCRATCH_RESERVE, 4 * KIB, &reserved, NULL) >= 0)
        (void)file_write(AT_FDCWD, SCRATCH_RESERVE, "0");
    int r = mount_all(root_mounts, COUNT_OF(root_mounts), error);
    if (reserved)
        (void)file_write(AT_FDCWD, SCRATCH_RESERVE, reserved);
    (void)umount("/sys");
    return r;
}

/* pivot_root() does not work on an initramfs, so this moves the new root over it. */
static int switch_root(void) {
    if (chdir(NEW_ROOT) < 0)
        return -errno;
    if (mount(".", "/", NULL, MS_MOVE, NULL) < 0)
        return -errno;
    return posix_result(chroot("."));
}

static int set_up_kernel_interfaces(Error *error) {
    int r = mount_all(system_mounts, COUNT_OF(system_mounts), error);
    if (r < 0)
        return r;

    for (size_t i = 0; i < COUNT_OF(device_links); i++)
        if (symlink(device_links[i].target, device_links[i].path) < 0)
            return error_system(error, errno, "cannot make %s", device_links[i].path);
    for (size_t i = 0; i < COUNT_OF(kernel_settings); i++)
        (void)file_write(AT_FDCWD, kernel_settings[i].path, kernel_settings[i].value);
    return 0;
}

static int prepare_for_workload(int python_files, Error *error) {
    int r = network_prepare();
    if (r < 0)
        return error_system(error, r, "cannot bring up the network devices");
    if (!network_has_device())
        unroutable_watch();

    r = tunnels_listen();
    if (r < 0)
        return error_system(error, r, "cannot listen as " TUNNEL_HOST);
    r = identity_prepare();
    if (r < 0)
        return error_system(error, r, "cannot write to the root file system");
    r = python_install(python_files);
    if (r < 0)
        return error_system(error, r, "cannot write to the root file system");
    r = workspace_prepare();
    if (r < 0)
        return error_system(error, r, "cannot mount the workspace");
    space_watch();
    freed_memory_watch();

    /* This comes last, because it gives the workload the memory that is still available. */
    return cgroup_set_up(error);
}

int boot_guest(Error *error) {
    int r = mount_all(&device_mount, 1, error);
    if (r < 0)
        return r;
    r = boot_load_modules(error);
    if (r < 0)
        return r;
    r = mount_all(disk_mounts, COUNT_OF(disk_mounts), error);
    if (r < 0)
        return r;
    has_used_disks = access("/scratch/upper", F_OK) == 0;
    if (has_used_disks)
        r = mount_used_root(error);
    else
        r = mount_all(root_mounts, COUNT_OF(root_mounts), error);
    if (r < 0)
        return r;

    /* No path reaches these folders of the initramfs after the switch. */
    auto_close int python_files = dir_open(AT_FDCWD, "/python");
    scratch_fd = dir_open(AT_FDCWD, "/scratch");
    base_fd = dir_open(AT_FDCWD, "/base");
    r = switch_root();
    if (r < 0)
        return error_system(error, r, "cannot switch to the new root");

    r = set_up_kernel_interfaces(error);
    if (r < 0)
        return r;
    return prepare_for_workload(python_files, error);
}
