/* A saved sandbox; sbx.snapshot(5) is the format.
 *
 * Only root can enter SBX_SNAPSHOTS_DIR, but the files inside are readable by all. So a descriptor of a
 * snapshot's folder is the right to read it. Root writes SNAPSHOT_INFO and SNAPSHOT_USES. It moves, links and
 * copies the other files, and parses none.
 */
#pragma once

#include "format.h"
#include "slot.h"

/* The oldest format and the newest. See snapshot_format(). */
#define SNAPSHOT_FORMAT_FIRST 1
#define SNAPSHOT_FORMAT_DISKS_OR_DENY 2
#define SNAPSHOT_FORMAT 3

#define SNAPSHOT_INFO "snapshot.json"
#define SNAPSHOT_USES "uses" /* Its length counts the sandboxes that started from the snapshot. */
/* If a snapshot has this file, its PART_MEMORY is a hard link to an earlier save's; see memory-changes.h. An
 * export never has it. */
#define SNAPSHOT_CHANGES "memory.changes"

/* The files of a snapshot. */
typedef enum Part {
    PART_STATE, /* the VMM's own state */
    PART_MEMORY,
    PART_SCRATCH,
    PART_WORKSPACE,
    PART_EXECUTIONS, /* the records and output of executions */
    PART_SANDBOX,    /* the saved supervisor state */
    PART_BASE,       /* the image's root file system */
    PART_COUNT,
} Part;

extern const char *const part_names[PART_COUNT];
/* Names the files of an export in their order, which is also the one in which sbx-launch is passed them for
 * an import. The PART_COUNT parts come first, and then the disk of each volume. */
Formatted export_file_name(size_t index);

/* A set of parts, with one bit for each. */
typedef unsigned PartSet;
#define PART_BIT(part) (1U << (part))
#define PARTS_OF_MACHINE (PART_BIT(PART_STATE) | PART_BIT(PART_MEMORY))
#define PARTS_OF_DISKS (PART_BIT(PART_SCRATCH) | PART_BIT(PART_WORKSPACE))
#define PARTS_OF_TEMPLATE (PARTS_OF_MACHINE | PARTS_OF_DISKS)
/* A supervisor writes every part except the base, which comes from the image. */
#define PARTS_OF_SUPERVISOR (PARTS_OF_TEMPLATE | PART_BIT(PART_EXECUTIONS) | PART_BIT(PART_SANDBOX))
#define PARTS_ALL (PARTS_OF_SUPERVISOR | PART_BIT(PART_BASE))

#define PART_EACH(part, set)                                                                                 \
    for (Part part = 0; (part) < PART_COUNT; (part)++)                                                       \
        if ((set)&PART_BIT(part))

/* Room for the executions that a sandbox keeps, and for the output of as many as can run at once. */
#define SNAPSHOT_EXECUTIONS_MAX (384 * MIB)
#define SNAPSHOT_SANDBOX_MAX (16 * MIB)
#define SNAPSHOT_BASE_MAX (256 * GIB)

#define FORK_COUNT_MAX 4096

typedef enum SnapshotKind {
    SNAPSHOT_NAMED,
    SNAPSHOT_PAUSED,
    SNAPSHOT_FORK,   /* It lasts only while the clones of one fork start. */
    SNAPSHOT_IMAGE,  /* See built-image.h. */
    SNAPSHOT_VOLUME, /* See volume.h. */
    SNAPSHOT_KIND_COUNT,
} SnapshotKind;

/* In a job's folder under SAVES_DIR, beside the parts that its supervisor has written: */
#define SAVES_DIR ".saves"
#define MARK_THAWED "thawed" /* The supervisor makes it before a restored workload runs. */
/* The supervisor makes MARK_HOLDING while it keeps the guest stopped for a pause. Then either sbx-launch
 * renames it to MARK_PAUSED, once the sandbox is safely stored, or the supervisor removes it and lets the
 * guest run on. Only one of the two can succeed, so they never disagree about whether the pause happened. */
#define MARK_HOLDING "holding"
#define MARK_PAUSED "paused"
/* The supervisor makes it if a seccomp filter killed the VMM, and the teardown is to log that. */
#define MARK_FILTER_KILL "filter-kill"
/* The supervisor makes it if its guest was saved with secrets. */
#define MARK_SECRETS "secrets"

/* The name is also the suffix of a snapshot's folder, after a dot. */
const char *snapshot_kind_name(SnapshotKind kind);
/* Returns SNAPSHOT_KIND_COUNT for an unknown name. */
SnapshotKind snapshot_kind_from_name(const char *name);
int snapshot_name_check(const char *name, Error *error);
JobPath snapshot_entry(const char *name, SnapshotKind kind);
/* The reverse. Returns SNAPSHOT_KIND_COUNT for an entry that is no snapshot's. */
SnapshotKind snapshot_entry_parse(const char *entry, char ret_name[static NAME_LENGTH_MAX + 1]);
JobPath saves_path(const char *job, const char *file);

/* Reads SNAPSHOT_INFO, and adds the member "uses". */
int snapshot_read(int snapshot, json_t **ret, Error *error);
/* A save of the disks alone has every part, but its PARTS_OF_MACHINE are empty. */
bool snapshot_is_disks_only(int snapshot);
bool snapshot_has_changes(int snapshot);
/* The oldest format that can hold the snapshot, so that as many releases as possible can use it. This takes
 * its memory to be one image, as it is in an export. */
int snapshot_format(int snapshot, const json_t *info);
/* Whether a sandbox can still start from it. */
bool snapshot_has_uses_left(const json_t *info);
/* The bytes that it takes on disk. The base is left out, because it is usually a hard link to the image's. So
 * is the memory that its changes are laid over. */
uint64_t snapshot_size(int snapshot);
/* Appends the snapshots in one owner's folder, with "size_bytes", in the order of their names. */
int snapshot_list(int folder, SnapshotKind kind, json_t *list);
int snapshot_name_taken(const char *name, Error *error);
int snapshot_missing(const char *name, SnapshotKind kind, Error *error);
