#include "storage-count.h"

#include "file.h"
#include "image.h"

uint64_t storage_measure_base(StorageCount *count, int dir, const char *path) {
    char identity[48];
    struct stat st;

    if (fstatat(dir, path, &st, 0) < 0)
        return 0;
    snprintf(identity, sizeof identity, "%ju:%ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
    if (json_object_get(count->known_bases, identity))
        return 0;
    /* If this fails, the base is counted again, which can only cause a refusal. */
    (void)json_object_set_new(count->known_bases, identity, json_true());
    return (uint64_t)st.st_blocks * S_BLKSIZE;
}

uint64_t storage_measure_snapshot(StorageCount *count, int snapshot) {
    return snapshot_size(snapshot) + storage_measure_base(count, snapshot, part_names[PART_BASE]);
}

static void note_images(StorageCount *count, int dir, const char *path) {
    auto_closedir DIR *stream = dir_stream(dir, path);

    DIR_EACH (entry, stream) {
        char root[PATH_MAX];

        snprintf(root, sizeof root, "%s/" IMAGE_ROOT, entry->d_name);
        (void)storage_measure_base(count, dirfd(stream), root);
    }
}

int storage_count_begin(StorageCount *count, const char *images) {
    auto_close int folder = open(images, O_PATH | O_DIRECTORY | O_CLOEXEC);

    *count = (StorageCount){.known_bases = json_object()};
    if (!count->known_bases)
        return -ENOMEM;
    note_images(count, folder, ".");
    note_images(count, folder, IMAGE_STORE);
    return 0;
}

void storage_count_done(StorageCount *count) {
    json_decref(TAKE(count->known_bases));
}

static bool was_resumed(int paused) {
    auto_json json_t *info = NULL;

    if (snapshot_read(paused, &info, &(Error){0}) < 0)
        return false;
    return !snapshot_has_uses_left(info);
}

static int count_entry(StorageCount *count, int folder, const char *entry, SnapshotKind kind) {
    static const StorageKind counts_as[SNAPSHOT_KIND_COUNT] = {
        [SNAPSHOT_NAMED] = STORAGE_SNAPSHOTS,
        [SNAPSHOT_PAUSED] = STORAGE_PAUSED,
        [SNAPSHOT_FORK] = STORAGE_FORKS,
        [SNAPSHOT_IMAGE] = STORAGE_IMAGES,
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

        const char *suffix = strrchr(entry->d_name, '.');
        SnapshotKind kind = suffix ? snapshot_kind_from_name(suffix + 1) : SNAPSHOT_KIND_COUNT;
        if (kind == SNAPSHOT_KIND_COUNT || !job_name_from_entry(entry->d_name, suffix, name))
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
