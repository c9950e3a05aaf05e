#include "inventory.h"

#include <endian.h>

#include "file.h"
#include "text.h"

#define MAGIC "sbxfiles"
#define INVENTORY_FORMAT 1

/* The numbers are little-endian. */
typedef struct Header {
    char magic[sizeof MAGIC - 1];
    uint32_t format;
    uint32_t is_partial;
    uint64_t offset, size;
} Header;

int inventory_write_header(int disk, uint64_t offset, uint64_t size, bool is_partial) {
    Header header = {
        .format = htole32(INVENTORY_FORMAT),
        .is_partial = htole32(is_partial),
        .offset = htole64(offset),
        .size = htole64(size),
    };

    memcpy(header.magic, MAGIC, sizeof header.magic);
    return pwrite_all(disk, &header, sizeof header, 0);
}

/* The guest may have crafted the disk, so the entries are checked as any deletion list from a guest is. */
static int read_inventory(int disk, DeletionList *inventory) {
    Error ignored = {0};
    Header header;

    if (pread(disk, &header, sizeof header, 0) != sizeof header)
        return -EIO;
    uint64_t offset = le64toh(header.offset), size = le64toh(header.size);
    if (memcmp(header.magic, MAGIC, sizeof header.magic) != 0 || le32toh(header.format) != INVENTORY_FORMAT)
        return -ENODATA;
    if (size > DELETIONS_SIZE_MAX || offset > INT64_MAX)
        return -EBADMSG;

    /* The last byte stays a NUL, which ends the list. */
    auto_free char *bytes = calloc(1, size + 1);
    if (!bytes)
        return -ENOMEM;
    if (pread(disk, bytes, size, (off_t)offset) != (ssize_t)size)
        return -EIO;
    if (deletions_receive(inventory, bytes, size + 1, &ignored) != (ssize_t)size + 1 || !inventory->has_ended)
        return -EBADMSG;
    inventory->is_partial = header.is_partial != 0;
    return 0;
}

/* Returns the part of the path that is below the folder, or NULL. */
static const char *path_below(const char *path, const char *folder) {
    if (folder[0] == '\0')
        return path;
    const char *rest = text_after(path, folder);
    if (!rest || rest[0] != '/' || rest[1] == '\0')
        return NULL;
    return rest + 1;
}

void inventory_find_deletions(int disk, const char *folder, PresenceCheck *check, void *userdata,
                              DeletionList *list) {
    ON_EXIT(deletions_done) DeletionList inventory = {0};
    const char *entry = NULL, *missing_folder = NULL;

    int r = read_inventory(disk, &inventory);
    if (r < 0 || inventory.is_partial)
        list->is_partial = true;
    if (r < 0)
        return;

    while ((entry = deletions_next(&inventory, entry))) {
        const char *path = path_below(entry, folder);
        if (!path)
            continue;
        /* A link may have taken the folder's place, and what is behind that does not count. */
        if (missing_folder && text_after(path, missing_folder)) {
            deletions_add(list, path);
            continue;
        }
        r = check(path, userdata);
        if (r < 0)
            list->is_partial = true;
        if (r != 0)
            continue;
        deletions_add(list, path);
        if (text_suffix(path, "/"))
            missing_folder = path;
    }
}
