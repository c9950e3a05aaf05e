#include "job-files.h"

#include <sys/mman.h>

#include "file.h"
#include "format.h"
#include "job-volumes.h"
#include "paths.h"
#include "process.h"

#define SBX_DISK SBX_LIBEXEC_DIR "/sbx-disk"
#define PAGE (4 * KIB)

static int write_failed(int code, Error *error) {
    return error_system(error, code, "cannot write a disk in " SBX_JAILS_DIR);
}

int job_file_create(const Spec *spec, const char *name, uint64_t size) {
    JobPath path = job_path(SBX_JAILS_DIR, spec->slot.name, name);

    auto_close int fd = open(path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    if (ftruncate(fd, (off_t)size) < 0)
        return -errno;
    if (fchown(fd, spec->slot.vmm_uid, spec->slot.vmm_uid) < 0)
        return -errno;
    return take_fd(&fd);
}

/* Runs one of the verbs of bake-command.h, in a process that gives up root. */
static int bake(char *const *argv, int disk, Error *error) {
    auto_free char *output = NULL;

    int code = process_run(argv, disk, &output);
    if (code == 0)
        return 0;
    return error_set(error, code == BAKE_EXIT_NO_SPACE ? ENOSPC : EINVAL, "%s",
                     output && output[0] ? output : "baking it was cut short");
}

static int make_initrd(const Spec *spec, Error *error) {
    auto_close int initrd = job_file_create(spec, JAIL_INITRD, 0);
    if (initrd < 0)
        return error_system(error, initrd, "cannot write the guest's initramfs");
    return bake((char *[]){SBX_DISK, "bake-initrd", spec->image.path, NULL}, initrd, error);
}

static int bake_workspace(const Spec *spec, const json_t *user, uint64_t size, Error *error) {
    const Setting *workspace = &spec->settings.of[KEY_WORKSPACE];
    Formatted uid = format_count(json_get_number(user, "uid", 0));
    Formatted gid = format_count(json_get_number(user, "gid", 0));
    char *argv[] = {SBX_DISK, "bake-as-owner", workspace->text, uid.text, gid.text, NULL};

    auto_close int disk = job_file_create(spec, JAIL_WORKSPACE, size);
    if (disk < 0)
        return write_failed(disk, error);
    int r = bake(argv, disk, error);
    if (r < 0) {
        error_prefix(error, r, "%s: Workspace=%.200s", workspace->origin, workspace->text);
        return error_reason(error, r, "bad_workspace");
    }
    /* The disk belonged to the folder's owner while it was baked. */
    if (fchown(disk, spec->slot.vmm_uid, spec->slot.vmm_uid) < 0)
        return write_failed(errno, error);
    return 0;
}

/* A blank disk is formatted in RAM and then copied, because mkfs would wait for the host's disk to sync. */
static int make_blank(uid_t vmm_uid, uint64_t size, Error *error) {
    auto_close int blank = memfd_create("blank", MFD_CLOEXEC);
    if (blank < 0 || ftruncate(blank, (off_t)size) < 0)
        return error_system(error, errno, "cannot make a blank disk");
    if (fchown(blank, vmm_uid, vmm_uid) < 0)
        return error_system(error, errno, "cannot make a blank disk");
    int r = bake((char *[]){SBX_DISK, "bake-blank", NULL}, blank, error);
    if (r < 0)
        return r;
    return take_fd(&blank);
}

static int copy_disk(const Spec *spec, int from, const char *name, uint64_t size, Error *error) {
    auto_close int disk = job_file_create(spec, name, size);
    if (disk < 0)
        return write_failed(disk, error);
    int r = file_copy_range(from, 0, size, disk, 0);
    return r < 0 ? write_failed(r, error) : 0;
}

/* Nothing else will read the disks of a fork that has one clone, so that clone takes them as they are. */
static int move_disks(const Spec *spec, const SavedGuest *saved) {
    PART_EACH (part, PARTS_OF_DISKS) {
        JobPath path = job_path(SBX_JAILS_DIR, spec->slot.name, part_names[part]);
        if (renameat(saved->dir, part_names[part], AT_FDCWD, path.text) < 0)
            return -errno;
        if (chmod(path.text, 0600) < 0)
            return -errno;
        if (chown(path.text, spec->slot.vmm_uid, spec->slot.vmm_uid) < 0)
            return -errno;
    }
    return 0;
}

/* A restored guest has its disks mounted, so it gets them byte for byte as they were saved. */
static int make_disks(const Spec *spec, const SavedGuest *saved, const json_t *user, Error *error) {
    uint64_t size = roundup(spec->settings.of[KEY_DISK].number, PAGE);
    auto_close int scratch = -1, workspace = -1;

    if (spec->start_kind == START_FORK && saved_guest_uses_max(spec, saved) == 1) {
        int moved = move_disks(spec, saved);
        if (moved != -EXDEV)
            return moved < 0 ? write_failed(moved, error) : 0;
    }
    if (spec->start_kind == START_COLD) {
        scratch = make_blank(spec->slot.vmm_uid, size, error);
        if (scratch < 0)
            return scratch;
        workspace = fcntl(scratch, F_DUPFD_CLOEXEC, 0);
    } else {
        scratch = openat(saved->dir, part_names[PART_SCRATCH], O_RDONLY | O_CLOEXEC);
        workspace = openat(saved->dir, part_names[PART_WORKSPACE], O_RDONLY | O_CLOEXEC);
    }
    if (scratch < 0 || workspace < 0)
        return error_system(error, errno, "cannot read the disks in %s", saved->path.text);

    int r = copy_disk(spec, scratch, JAIL_SCRATCH, size, error);
    if (r < 0)
        return r;
    if (spec->settings.of[KEY_WORKSPACE].text)
        return bake_workspace(spec, user, size, error);
    return copy_disk(spec, workspace, JAIL_WORKSPACE, size, error);
}

/* Links the files that the VM only reads. A used guest and a built image bring their own base. */
static int link_read_only_files(const Spec *spec, const SavedGuest *saved) {
    bool was_used = start_is_from_used_guest(spec->start_kind);
    PartSet parts = was_used ? PARTS_ALL & ~PARTS_OF_DISKS : PARTS_OF_MACHINE;
    char root[PATH_MAX];

    if (spec->start_kind == START_COLD)
        parts = spec->boots_built_image ? PART_BIT(PART_BASE) | PART_BIT(PART_SANDBOX) : 0;
    PART_EACH (part, parts) {
        JobPath link = job_path(SBX_JAILS_DIR, spec->slot.name, part_names[part]);
        int r = saved_guest_link(saved, part_names[part], link.text);
        if (r < 0)
            return r;
    }
    if (was_used && json_get_flag(saved->record, "has_changes")) {
        JobPath link = job_path(SBX_JAILS_DIR, spec->slot.name, SNAPSHOT_CHANGES);
        int r = saved_guest_link(saved, SNAPSHOT_CHANGES, link.text);
        if (r < 0)
            return r;
    }
    if (parts & PART_BIT(PART_BASE))
        return 0;
    snprintf(root, sizeof root, "%s/" IMAGE_ROOT, spec->image.path);
    return posix_result(symlink(root, job_path(SBX_JAILS_DIR, spec->slot.name, JAIL_BASE).text));
}

/* The supervisor writes to this folder through its group. The folder stays root's, so that sbx-launch needs
 * no capability to take files from it. */
static int prepare_for_saves(const Spec *spec) {
    JobPath saves = saves_path(spec->slot.name, "");

    if (spec->vmm->needs_dump) {
        auto_close int dump = job_file_create(spec, JAIL_DUMP, 0);
        if (dump < 0)
            return dump;
    }
    int r = dir_make(saves.text, 0700);
    if (r < 0)
        return r;
    if (chown(saves.text, 0, slot_supervisor_uid(&spec->slot)) < 0)
        return -errno;
    return posix_result(chmod(saves.text, 0770));
}

int job_files_create(const Spec *spec, const SavedGuest *saved, const json_t *user, Error *error) {
    JobPath path = job_path(SBX_JAILS_DIR, spec->slot.name, "");

    /* Nothing from an earlier run of this name may reach this one. */
    int r = job_files_remove(spec->slot.name);
    if (r < 0)
        return error_system(error, r, "cannot clear %s", path.text);
    if (mkdir(path.text, 0700) < 0)
        return error_system(error, errno, "cannot make %s", path.text);
    r = link_read_only_files(spec, saved);
    if (r < 0)
        return error_system(error, r, "cannot link to what the guest starts from");

    if (spec_boots(spec)) {
        r = make_initrd(spec, error);
        if (r < 0)
            return r;
    }
    r = make_disks(spec, saved, user, error);
    if (r < 0)
        return r;
    r = job_volumes_provide(spec, saved, error);
    if (r < 0)
        return r;
    r = prepare_for_saves(spec);
    if (r < 0)
        return error_system(error, r, "cannot make %s", saves_path(spec->slot.name, "").text);
    return 0;
}

int job_files_remove(const char *name) {
    int r = remove_tree(AT_FDCWD, saves_path(name, "").text);
    if (r < 0)
        return r;
    return remove_tree(AT_FDCWD, job_path(SBX_JAILS_DIR, name, "").text);
}

void job_files_sweep(void) {
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, SBX_JAILS_DIR);
    char name[NAME_LENGTH_MAX + 1];

    DIR_EACH (entry, stream) {
        if (!job_name_from_entry(entry->d_name, JOB_SUFFIX, name))
            continue;
        if (access(job_path(SBX_JOBS_DIR, name, JOB_SLOT).text, F_OK) < 0 && errno == ENOENT)
            (void)job_files_remove(name);
    }
}
