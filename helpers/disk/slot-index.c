#include "slot-index.h"

#include "file.h"
#include "paths.h"

/* The first line. Each further line is "INODE OWNER UID MEMORY DISK NAME". */
#define INDEX_HEADER "sbx-slots 1\n"
#define INDEX_LINE_MAX (5 * 21 + NAME_LENGTH_MAX + 2)

typedef struct Entry {
    uint64_t inode; /* of the job's folder, which systemd makes anew for each run */
    Slot slot;
} Entry;

typedef struct Listing {
    Buffer known; /* the entries of the last index, sorted by inode */
    Buffer slots;
    Buffer index;
} Listing;

static void listing_done(Listing *listing) {
    buffer_done(&listing->known);
    buffer_done(&listing->slots);
    buffer_done(&listing->index);
}

static int compare_inodes(const void *a, const void *b) {
    const Entry *x = a, *y = b;
    return (x->inode > y->inode) - (x->inode < y->inode);
}

/* `end` is the newline of the line. */
static bool parse_entry(const char *line, const char *end, Entry *ret) {
    uint64_t numbers[5];

    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        char *after;
        numbers[i] = strtoull(line, &after, 10);
        if (after == line || after >= end || *after != ' ')
            return false;
        line = after + 1;
    }
    if (end - line > NAME_LENGTH_MAX)
        return false;
    *ret = (Entry){
        .inode = numbers[0],
        .slot = {.owner = (uid_t)numbers[1],
                 .vmm_uid = (uid_t)numbers[2],
                 .memory = numbers[3],
                 .disk = numbers[4]},
    };
    memcpy(ret->slot.name, line, (size_t)(end - line));
    return true;
}

static int parse_index(const char *index, Buffer *entries) {
    const char *line = text_after(index, INDEX_HEADER) ?: "";

    for (const char *end = strchr(line, '\n'); end; end = strchr(line, '\n')) {
        Entry entry;
        if (parse_entry(line, end, &entry) && buffer_append(entries, &entry, sizeof entry) < 0)
            return -ENOMEM;
        line = end + 1;
    }
    if (buffer_size(entries) > 0)
        qsort(buffer_data(entries), buffer_size(entries) / sizeof(Entry), sizeof(Entry), compare_inodes);
    return 0;
}

static const Slot *look_up(const Buffer *entries, uint64_t inode, const char *name) {
    size_t count = buffer_size(entries) / sizeof(Entry);

    if (count == 0)
        return NULL;
    const Entry *entry =
        bsearch(&(Entry){.inode = inode}, buffer_data(entries), count, sizeof(Entry), compare_inodes);
    if (!entry || !str_equal(entry->slot.name, name))
        return NULL;
    return &entry->slot;
}

static int add_slot(Listing *listing, uint64_t inode, const Slot *slot) {
    char line[INDEX_LINE_MAX];

    int r = buffer_append(&listing->slots, slot, sizeof *slot);
    if (r < 0)
        return r;
    /* A member of the pool gets its owner later. */
    if (slot->pooled)
        return 0;
    int length = snprintf(line, sizeof line, "%" PRIu64 " %u %u %" PRIu64 " %" PRIu64 " %s\n", inode,
                          slot->owner, slot->vmm_uid, slot->memory, slot->disk, slot->name);
    return buffer_append(&listing->index, line, (size_t)length);
}

static int add_job(Listing *listing, const char *jobs, uint64_t inode, const char *name) {
    Slot slot;

    const Slot *known = look_up(&listing->known, inode, name);
    if (known)
        return add_slot(listing, inode, known);
    int r = slot_read_in(jobs, name, &slot);
    if (r == -ENOENT)
        return 0;
    /* A slot that cannot be read must not pass for a free one. */
    if (r < 0)
        return r;
    return add_slot(listing, inode, &slot);
}

static bool has_template(DIR *jobs) {
    bool found = false;

    DIR_EACH (entry, jobs)
        found |= job_is_template(entry->d_name);
    rewinddir(jobs);
    return found;
}

int slot_index_list(const char *jobs, const char *index, Slot **ret_slots, char **ret_index) {
    ON_EXIT(listing_done) Listing listing = {0};
    char name[NAME_LENGTH_MAX + 1];

    auto_closedir DIR *stream = dir_stream(AT_FDCWD, jobs);
    if (!stream)
        return -errno;
    /* A job names the template that it waits for after its admission, and only its slot has that. */
    int r = parse_index(has_template(stream) ? "" : index, &listing.known);
    if (r < 0)
        return r;
    r = buffer_append(&listing.index, INDEX_HEADER, strlen(INDEX_HEADER));
    if (r < 0)
        return r;

    DIR_EACH (entry, stream) {
        if (!job_name_from_entry(entry->d_name, JOB_SUFFIX, name))
            continue;
        r = add_job(&listing, jobs, entry->d_ino, name);
        if (r < 0)
            return r;
    }
    r = buffer_append(&listing.index, "", 1);
    if (r < 0)
        return r;
    size_t count = buffer_size(&listing.slots) / sizeof(Slot);
    *ret_slots = (Slot *)TAKE(listing.slots.memory);
    *ret_index = (char *)TAKE(listing.index.memory);
    return (int)count;
}
