/* A job as sbx-disk admitted it, which is all that sbx-vm needs to run it. */
#pragma once

#include "image.h"
#include "slot.h"
#include "vmm.h"

/* What the guest starts from. The numbers are stored in JOB_SPEC. */
typedef enum StartKind {
    START_COLD = 0,
    START_TEMPLATE = 1,
    START_SNAPSHOT = 2,
    START_FORK = 3,
    START_PAUSED = 4,
} StartKind;

typedef struct Spec {
    Slot slot;
    Settings settings;
    Image image;
    const Vmm *vmm;
    bool launched; /* A caller started it, and will claim it. Otherwise it starts its own workload. */
    bool has_job_file;
    bool has_secrets;
    bool has_unmasked_cpu;  /* See Machine. */
    bool lacks_balloon;     /* See Machine. */
    bool disks_only;        /* Its snapshot holds no memory. `image` then only lends its kernel. */
    bool boots_built_image; /* `image` then only lends its kernel too. */
    StartKind start_kind;
    char parent[NAME_LENGTH_MAX + 1]; /* the snapshot, or the sandbox that was forked */
    uint64_t ordinal;                 /* among the parent's descendants, from 1 */
    gid_t relay_gid;                  /* The group of its published ports' relays, or 0 if it has no port. */
    json_t *volumes;                  /* its attachments (volume.h), or NULL */
    bool has_saved_volumes;           /* They are the saved guest's, which also holds the private copies. */
} Spec;

const char *start_kind_name(StartKind kind);

/* Whether the guest was saved after it had run a workload, so that it brings its own disks and processes. */
static inline bool start_is_from_used_guest(StartKind kind) {
    return kind == START_SNAPSHOT || kind == START_FORK || kind == START_PAUSED;
}

/* Whether the VMM boots a kernel. Otherwise it restores a guest's memory. */
static inline bool spec_boots(const Spec *spec) {
    return spec->start_kind == START_COLD || spec->disks_only;
}

/* A rollback resumes a paused sandbox with the guest of the snapshot that From= names. */
static inline bool spec_is_rollback(const Spec *spec) {
    return spec->start_kind == START_PAUSED && spec->settings.of[KEY_FROM].text;
}

void spec_done(Spec *spec);

/* These two leave out the slot, which has a file of its own. */
json_t *spec_to_json(const Spec *spec);
int spec_from_json(const json_t *json, Spec *ret);

/* Reads the slot and JOB_SPEC. */
int spec_read(const char *name, Spec *ret);
/* Reads the spec and removes its file, because that holds the job's environment and secrets. A template has
 * neither, and its file stays for the template's next step. */
int spec_take(const char *name, Spec *ret);

/* Tells the journal, the run's record, which may be -1, and the teardown why a job does not start. */
void job_refuse(const char *name, int run, const Error *error);

/* The uid and gid of User= in the job's image. */
int spec_find_user(const Spec *spec, uid_t *ret_uid, gid_t *ret_gid, Error *error);

/* The VMM has a cgroup below the unit's, so that cgroup.kill can take the VMM and spare the supervisor. */
#define VMM_CGROUP "vmm"
/* If the VMM's cgroup has a CPU quota of its own, the supervisor and its other children are in this one. */
#define SUPERVISOR_CGROUP "supervisor"

/* Opens the cgroup of the job's unit, from a process in or below it. */
int job_open_cgroup(const char *name, Error *error);
