#include "storage-count.h"

#include "file.h"
#include "image.h"
#include "paths.h"
#include "volume-mount.h"

#define LISTED_MEMORY_MAX 256

static uint64_t measure_once(json_t *known, int dir, const char *path) {
    char identity[48];
    struct stat st;

    if (fstatat(dir, path, &st, 0) < 0)
        return 0;
    snprintf(identity, sizeof identity, "%ju:%ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
    if (json_object_get(known, identity))
        return 0;
    /* If this fails, the file is counted again, which can only cause a refusal. */
    (void)json_object_set_new(known, identity, json_true());
    return (uint64_t)st.st_blocks * S_BLKSIZE;
}

uint64_t storage_measure_base(StorageCount *count, int dir, const char *path) {
    return measure_once(count->known_bases, dir, path);
}

int storage_count_list_memory(const StorageCount *count, json_t *list) {
    const char *identity;
    json_t *value;

    json_object_foreach (count->known_memory, identity, value)
        if (json_array_size(list) < LISTED_MEMORY_MAX &&
            json_array_append_new(list, json_string(identity)) < 0)
            return -ENOMEM;
    return 0;
}

void storage_count_set_memory(StorageCount *count, const json_t *list) {
    const json_t *identity;
    size_t i;

    json_object_clear(count->known_memory);
    json_array_foreach (list, i, identity)
        (void)json_object_set_new(count->known_memory, json_string_value(identity), json_true());
}

/* Returns the size of those disks of its volumes that were counted before, as the disks of another snapshot.
 */
static uint64_t measure_repeated_volumes(StorageCount *count, int snapshot) {
    uint64_t repeated = 0;
    struct stat st;

    for (size_t i = 0; i < VOLUME_MOUNTS_MAX; i++) {
        Formatted drive = volume_drive_name(i);

        if (fstatat(snapshot, drive.text, &st, 0) < 0)
            continue;
        if (storage_measure_base(count, snapshot, drive.text) == 0)
            repeated += (uint64_t)st.st_blocks * S_BLKSIZE;
    }
    return repeated;
}

uint64_t storage_measure_snapshot(StorageCount *count, int snapshot) {
    uint64_t size = snapshot_size(snapshot);
    struct stat memory;

    uint64_t repeated = measure_repeated_volumes(count, snapshot);
    size -= MIN(size, repeated);
    /* Even a memory image that this snapshot made may be the base of another that was counted first. */
    if (!snapshot_has_changes(snapshot) && fstatat(snapshot, part_names[PART_MEMORY], &memory, 0) == 0)
        size -= MIN(size, (uint64_t)memory.st_blocks * S_BLKSIZE);
    size += measure_once(count->known_memory, snapshot, part_names[PART_MEMORY]);
    return size + storage_measure_base(count, snapshot, part_names[PART_BASE]);
}

static void note_images(StorageCount *count, int dir, const char *path) {
    auto_closedir DIR *stream = dir_stream(dir, path);

    DIR_EACH (entry, stream) {
        char root[PATH_MAX];

        snprintf(root, sizeof root, "%s/" IMAGE_ROOT, entry->d_name);
        (void)storage_measure_base(count, dirfd(stream), root);
    }
}

static void note_image_copies(StorageCount *count) {
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, SBX_IMAGE_COPIES_DIR);

    DIR_EACH (entry, stream)
        (void)storage_measure_base(count, dirfd(stream), entry->d_name);
}

int storage_count_begin(StorageCount *count, const char *images) {
    auto_close int folder = open(images, O_PATH | O_DIRECTORY | O_CLOEXEC);

    *count = (StorageCount){.known_bases = json_object(), .known_memory = json_object()};
    if (!count->known_bases || !count->known_memory)
        return -ENOMEM;
    note_images(count, folder, ".");
    note_images(count, folder, IMAGE_STORE);
    note_image_copies(count);
    return 0;
}

void storage_count_done(StorageCount *count) {
    json_decref(TAKE(count->known_bases));
    json_decref(TAKE(count->known_memory));
}

static bool was_resumed(int paused) {
    auto_json json_t *info = NULL;

    if (snapshot_read(paused, &info, &(Error){0}) < 0)
        return false;
    return !snapshot_has_uses_left(info);
}

static int count_entry(StorageCount *count, int folder, const char *entry, SnapshotKind kind) {
    static const StorageKind counts_as[SNAPSHOT_KIND_COUNT] = {
        [SNAPSHOT_NAMED] = STORAGE_SNAPSHOTS, [SNAPSHOT_PAUSED] = STORAGE_PAUSED,
        [SNAPSHOT_FORK] = STORAGE_FORKS,      [SNAPSHOT_IMAGE] = STORAGE_IMAGES,
        [SNAPSHOT_VOLUME] = STORAGE_VOLUMES,
    };

    auto_close int snapshot = dir_open(folder, entry);
    if (snapshot < 0)
        return snapshot == -ENOENT ? 0 : snapshot;
    uint64_t size = storage_measure_snapshot(count, snapshot);

    /* A resume that fails leaves the sandbox paused again, so its room must stay taken meanwhile. */
    if (kind == SNAPSHOT_PAUSED && was_resumed(snapshot)) {
        count->storage.bytes[STORAGE_RUNNING] += size;
        return 0;
    }
    count->storage.bytes[counts_as[kind]] += size;
    count->snapshots++;
    return 0;
}

static int count_entries(StorageCount *count, int folder, bool images, SnapshotFilter *filter,
                         const void *userdata) {
    auto_closedir DIR *stream = dir_stream(folder, ".");
    if (!stream)
        return -errno;

    DIR_EACH (entry, stream) {
        char name[NAME_LENGTH_MAX + 1];

        SnapshotKind kind = snapshot_entry_parse(entry->d_name, name);
        if (kind == SNAPSHOT_KIND_COUNT)
            continue;
        if ((kind == SNAPSHOT_IMAGE) != images)
            continue;
        if (filter && !filter(name, kind, userdata))
            continue;
        int r = count_entry(count, folder, entry->d_name, kind);
        if (r < 0)
            return r;
    }
    return 0;
}

/* The images come first, so that a root file system counts as its image's and not as a snapshot's. */
int storage_count_folder(StorageCount *count, int folder, SnapshotFilter *filter, const void *userdata) {
    int r = count_entries(count, folder, /* images= */ true, filter, userdata);
    if (r < 0)
        return r;
    return count_entries(count, folder, /* images= */ false, filter, userdata);
}
