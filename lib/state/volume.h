/* A volume in the store; sbx.volume(7) has the rules and the format.
 *
 * It is kept in its owner's folder of snapshots, as a snapshot of the kind SNAPSHOT_VOLUME that has no parts.
 * So it is closed to others, counted, published and removed by the same code as a snapshot.
 *
 * An *attachment* says how one sandbox has one volume. It is an object with the members name, owner,
 * created_usec and size_bytes, which are the volume's, and path, read_only and private. A private attachment
 * is a copy that only this sandbox has. A machine's description lists its attachments in MACHINE_VOLUMES, in
 * the order of their drives. exported-volumes.h describes the attachments of an imported snapshot. */
#pragma once

#include "snapshot.h"
#include "volume-mount.h"

#define VOLUME_FORMAT 1
#define VOLUME_ID_LENGTH 24

#define VOLUME_SIZE_MIN (16 * MIB)
#define VOLUME_SIZE_DEFAULT GIB
#define VOLUME_SIZE_MAX (4096 * GIB)

/* Each VMM has a uid of its own, so the disk's mode lets any uid write. What keeps others out is this folder,
 * which only root can enter. A VMM reaches the disk through a bind mount, which is read-only for a reader. */
#define VOLUME_CLOSED_FOLDER "closed"
#define VOLUME_DISK VOLUME_CLOSED_FOLDER "/disk.img"

#define MACHINE_VOLUMES "volumes"
/* A letter for each drive: r if it is read-only and w otherwise. A template depends on nothing else. */
#define MACHINE_VOLUME_DRIVES "volume_drives"

/* The volume's folder, or with a `file` that is not empty, that file in it. */
JobPath volume_path(uid_t owner, const char *name, const char *file);
JobPath attachment_path(const json_t *attachment, const char *file);

/* Whether the VMM may write to the drive. A read-only volume's copy is writable, for its journal's sake. */
bool attachment_drive_is_writable(const json_t *attachment);
/* Whether the guest writes to the volume itself, and not to a copy. */
bool attachment_writes_volume(const json_t *attachment);
/* Whether the disk came with an imported snapshot, so that no volume of this host's is behind it. */
bool attachment_is_imported(const json_t *attachment);
/* Whether it is an imported disk on a read-only drive. Sandboxes and snapshots share that by hard links. */
bool attachment_is_linked(const json_t *attachment);
bool attachments_match_mounts(const json_t *attachments, const VolumeMounts *mounts);

int volume_name_check(const char *name, Error *error);
int volume_size_check(uint64_t size, Error *error);
/* Reads the record in a volume's folder. */
int volume_read(int volume, json_t **ret, Error *error);
/* The same by name, for a process that can enter SBX_SNAPSHOTS_DIR. */
int volume_read_of_user(uid_t owner, const char *name, json_t **ret, Error *error);
/* Whether its last writer was cut off, so that its journal must be replayed before it is mounted. */
bool attachment_needs_recovery(const json_t *attachment);

/* What an entry of an owner's folder takes for volumes. That is the full size of a volume, because a guest
 * can fill it without asking, and the blocks of the private copies in a snapshot. */
uint64_t volume_bytes_in(int entry);

int volume_missing(const char *name, Error *error);
int volume_replaced(const char *name, Error *error);
int volume_name_taken(const char *name, Error *error);
