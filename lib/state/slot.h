/* A job's names and paths, and its slot: the uids, memory and disk that it was admitted with.
 *
 * The slot is a file in the unit's RuntimeDirectory=. systemd removes that folder however the job ends, so a
 * slot is always given back, and there is no second registry that could go stale. */
#pragma once

#include "run.h"
#include "text.h"

typedef struct Slot {
    char name[NAME_LENGTH_MAX + 1];
    char invocation[INVOCATION_SIZE];
    uid_t owner;
    uid_t vmm_uid;                    /* The supervisor has the next uid. */
    uint64_t memory;                  /* the guest's, with the VMM's overhead */
    uint64_t disk;                    /* what its sparse disks may grow to */
    char awaits[NAME_LENGTH_MAX + 1]; /* the template that was built for it, if one was */
    bool pooled;                      /* It waits in the pool for its owner. */

    /* These are set only for a sandbox that is or was in the pool. */
    bool for_anyone;  /* It has the default shape, and any caller may become its owner. */
    uint64_t ordinal; /* its number among the clones of its snapshot */
} Slot;

#define NO_OWNER ((uid_t)-1)

/* Who may reach the sandbox and its record, beside root. */
static inline uid_t slot_present_owner(const Slot *slot) {
    return slot->pooled ? NO_OWNER : slot->owner;
}

/* A job has two uids, and a gid of the same number for each. The VMM has the first, so that it cannot signal
 * or trace a process with the second. */
static inline uid_t slot_supervisor_uid(const Slot *slot) {
    return slot->vmm_uid + 1;
}

typedef struct JobPath {
    char text[NAME_LENGTH_MAX + 96];
} JobPath;

/* A template is built as a job. Its name is this character and its key, which no other job's name can be. */
#define TEMPLATE_MARK '@'

static inline bool job_is_template(const char *name) {
    return name[0] == TEMPLATE_MARK;
}

static inline const char *template_key(const char *name) {
    return name + 1;
}

/* Write and read a JSON file in the job's folder under SBX_JOBS_DIR. */
int job_write_file(const char *name, const char *file, mode_t mode, const json_t *value);
int job_read_file(const char *name, const char *file, json_t **ret);

/* BASE/NAME.job/FILE, for a valid name. */
JobPath job_path(const char *base, const char *name, const char *file);
/* sbx@NAME.service, or sbx-template@KEY.service */
JobPath job_unit(const char *name);
/* /etc/sbx/jobs/NAME.conf */
JobPath job_file(const char *name);
/* Gives the job's name, if the folder entry is a valid name followed by the suffix. */
bool job_name_from_entry(const char *entry, const char *suffix, char ret[static NAME_LENGTH_MAX + 1]);
/* As job_name_from_entry(), for a folder of NAME.conf files. A job may have NAME.conf, NAME.conf.d or both,
 * and only one of the two entries gives its name. */
bool job_name_from_conf_entry(const char *folder, const char *entry, char ret[static NAME_LENGTH_MAX + 1]);
int job_name_check(const char *name, Error *error);

/* Takes the admission lock, under which slots are counted and taken. Returns the descriptor that holds it. */
int slot_lock(void);
/* Admission caches slots. So after it, only `awaits` may change, and anything of a slot that is `pooled`. */
int slot_write(const Slot *slot);
int slot_read(const char *name, Slot *ret);
/* The same, with `jobs` in the place of SBX_JOBS_DIR. */
int slot_read_in(const char *jobs, const char *name, Slot *ret);
bool slot_is_current(const char *name, const char *invocation);
/* Whether it is somebody's sandbox, and not a template or in the pool. */
bool slot_is_sandbox(const Slot *slot);
/* Gives all slots, sorted by name. Returns the count. */
int slot_list(Slot **ret);
