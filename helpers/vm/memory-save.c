/* A save has one layer of changes over its base, however many generations lie between the two. So it holds
 * the pages that this guest has written, and those of its parent's changes that it has left alone. Once the
 * layer has grown too large, it is merged with the base into a plain image, which is the base of later saves.
 *
 * Only the written pages need a guest that stands still. If they are few, they go to SNAPSHOT_CHANGES. If a
 * merge is certain, they go straight to their places in PART_MEMORY, and SNAPSHOT_CHANGES lists them as
 * zeroes. The merge writes nothing for zeroes, so it leaves those pages as they are. */
#include "memory-save.h"

#include "buffer.h"
#include "file.h"
#include "format.h"
#include "journal.h"
#include "memory-layers.h"
#include "paths.h"
#include "sandbox-spec.h"
#include "snapshot.h"
#include "vmm-memory.h"
#include "vmm-process.h"

/* A layer may grow to this size, or to that share of its base. Every later save copies the layer, and so
 * does every clone on Firecracker. A merge copies the base, so it costs a bounded multiple of the changes. */
#define LAYER_SIZE_ALWAYS_KEPT (32 * MIB)
#define BASE_OVER_LAYER_MIN 8
/* Counting the pages that hold data keeps the guest waiting. So that is done only if it has written this many
 * times a layer's largest size. */
#define LIKELY_MERGE_FACTOR 4
/* ext4 allows a file 65000 links, and each sandbox that starts from the base needs one too. */
#define BASE_LINKS_MAX 30000
#define BATCH_SIZE (256 * KIB)

static uint64_t base_size(void) {
    struct stat st;

    if (fstat(vmm_memory_files()->base, &st) < 0)
        return 0;
    return (uint64_t)st.st_blocks * S_BLKSIZE;
}

static bool layer_is_too_large(uint64_t size) {
    return size > MAX(LAYER_SIZE_ALWAYS_KEPT, base_size() / BASE_OVER_LAYER_MIN);
}

/* sbx-launch must be able to give the save a hard link to the base. */
static bool can_be_layer(const MemorySave *save) {
    struct stat base, folder;

    if (!save->keeps_changes || !vmm_memory_files()->base_is_linked)
        return false;
    if (fstat(vmm_memory_files()->base, &base) < 0 || fstat(save->folder, &folder) < 0)
        return false;
    return base.st_dev == folder.st_dev && base.st_nlink < BASE_LINKS_MAX;
}

/* A VMM that needs a dump writes the memory to that first. */
static uint64_t room_for_vmm_save(void) {
    return sandbox_machine()->memory * (sandbox_spec()->vmm->needs_dump ? 2 : 1);
}

uint64_t memory_save_worst_case(void) {
    return vmm_memory_is_open() ? 0 : room_for_vmm_save();
}

static int check_room(const MemorySave *save, uint64_t needed, Error *error) {
    if (needed <= save->room)
        return 0;
    return error_set(error, ENOSPC,
                     "its memory may take %s, and the host's disk has %s for that above KeepFree=; free some "
                     "space under " SBX_STATE_DIR,
                     format_size(needed).text, format_size(save->room).text);
}

static int write_failed(int code, Error *error) {
    return error_system(error, code, "cannot write the guest's memory to " SBX_STATE_DIR);
}

static int create_file(const MemorySave *save, const char *name, uint64_t size) {
    auto_close int fd = openat(save->folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        return -errno;
    if (ftruncate(fd, (off_t)size) < 0)
        return -errno;
    return take_fd(&fd);
}

static int create_image(const MemorySave *save) {
    return create_file(save, part_names[PART_MEMORY], sandbox_machine()->memory);
}

/* While the guest stands still */

typedef struct PageWriter {
    int fd;
    bool is_image;     /* Each page goes to its own offset. Otherwise the pages follow each other. */
    uint64_t data_end; /* of the pages in a file of changes */
    Buffer
        pending; /* The last of those pages. Most ranges are a page or two, so they are written in batches. */
    MemoryRanges ranges;
} PageWriter;

static void page_writer_done(PageWriter *writer) {
    fd_close(&writer->fd);
    buffer_done(&writer->pending);
    memory_ranges_done(&writer->ranges);
}

/* All bytes are zero if the first is, and each equals the next. */
static bool is_zeroes(const char *data, size_t size) {
    return data[0] == 0 && memcmp(data, data + 1, size - 1) == 0;
}

static int write_pending(PageWriter *writer) {
    size_t size = buffer_size(&writer->pending);

    int r = pwrite_all(writer->fd, buffer_data(&writer->pending), size, writer->data_end - size);
    buffer_consume(&writer->pending, size);
    return r;
}

static int append_pages(PageWriter *writer, const char *pages, uint64_t start, size_t size) {
    int r = memory_ranges_add(&writer->ranges, (MemoryRange){start, size, RANGE_DATA, writer->data_end});
    if (r < 0)
        return r;
    r = buffer_append(&writer->pending, pages, size);
    if (r < 0)
        return r;
    writer->data_end += size;
    return buffer_size(&writer->pending) >= BATCH_SIZE ? write_pending(writer) : 0;
}

static int write_pages(PageWriter *writer, const char *pages, uint64_t start, size_t size, bool are_zeroes) {
    if (!are_zeroes && !writer->is_image)
        return append_pages(writer, pages, start, size);
    if (!are_zeroes) {
        int r = pwrite_all(writer->fd, pages, size, start);
        if (r < 0)
            return r;
    }
    return memory_ranges_add(&writer->ranges, (MemoryRange){start, size, RANGE_ZEROES});
}

static int write_block(PageWriter *writer, const char *block, uint64_t start, size_t size) {
    size_t page = host_page_size();

    for (size_t first = 0, end; first < size; first = end) {
        bool are_zeroes = is_zeroes(block + first, page);

        end = first + page;
        while (end < size && is_zeroes(block + end, page) == are_zeroes)
            end += page;
        int r = write_pages(writer, block + first, start + first, end - first, are_zeroes);
        if (r < 0)
            return r;
    }
    return 0;
}

static int copy_range(const MemoryMap *map, const MemoryRange *range, PageWriter *writer, Error *error) {
    static char block[BATCH_SIZE];

    for (uint64_t start = range->start; start < memory_range_end(range); start += sizeof block) {
        size_t size = MIN(sizeof block, memory_range_end(range) - start);

        int r = vmm_memory_read(map, start, block, size);
        if (r < 0)
            return error_system(error, r, "cannot read the guest's memory");
        r = write_block(writer, block, start, size);
        if (r < 0)
            return write_failed(r, error);
    }
    return 0;
}

static int write_own_ranges(const MemorySave *save, const MemoryMap *map, const PageWriter *writer) {
    auto_ranges MemoryRanges freed = {0}, all = {0};
    auto_close int list = -1;

    int r = memory_ranges_uncovered(&map->anonymous, &writer->ranges, &freed);
    if (r < 0)
        return r;
    r = memory_ranges_unite(&writer->ranges, &freed, &all);
    if (r < 0)
        return r;
    if (writer->is_image) {
        list = create_file(save, SNAPSHOT_CHANGES, 0);
        if (list < 0)
            return list;
    }
    return memory_changes_write(writer->is_image ? list : writer->fd, sandbox_machine()->memory, &all,
                                writer->data_end);
}

/* Written pages may be zeroes: those that the agent has wiped, and the unused parts of the host's huge pages.
 * They take no room in a layer. A page that cannot be read is reported when it is copied. */
static bool data_outgrows_layer(const MemoryMap *map, const MemoryRanges *written) {
    static char block[BATCH_SIZE];
    size_t page = host_page_size();
    uint64_t data_size = 0;

    for (size_t i = 0; i < written->count; i++) {
        uint64_t end = memory_range_end(&written->items[i]);

        for (uint64_t start = written->items[i].start; start < end; start += sizeof block) {
            size_t size = MIN(sizeof block, end - start);

            if (vmm_memory_read(map, start, block, size) < 0)
                return false;
            for (size_t at = 0; at < size; at += page)
                data_size += is_zeroes(block + at, page) ? 0 : page;
            if (layer_is_too_large(data_size))
                return true;
        }
    }
    return false;
}

static int write_written_pages(const MemorySave *save, const MemoryMap *map, const MemoryRanges *written,
                               Error *error) {
    ON_EXIT(page_writer_done) PageWriter writer = {.fd = -1, .data_end = MEMORY_CHANGES_DATA_START};
    uint64_t size = memory_ranges_size(written, RANGE_DATA);
    uint64_t image_size = MIN(size + base_size(), sandbox_machine()->memory);

    bool may_be_merged =
        !save->is_short_lived && layer_is_too_large(size / LIKELY_MERGE_FACTOR) && image_size <= save->room;
    writer.is_image = !can_be_layer(save) || (may_be_merged && data_outgrows_layer(map, written));
    int r = check_room(save, writer.is_image ? image_size : size, error);
    if (r < 0)
        return r;
    writer.fd = writer.is_image ? create_image(save) : create_file(save, SNAPSHOT_CHANGES, 0);
    if (writer.fd < 0)
        return write_failed(writer.fd, error);

    for (size_t i = 0; i < written->count; i++) {
        r = copy_range(map, &written->items[i], &writer, error);
        if (r < 0)
            return r;
    }
    r = write_pending(&writer);
    if (r < 0)
        return write_failed(r, error);
    /* A guest that was booted has no base, so its image is complete. */
    if (!sandbox_machine()->restored)
        return 0;
    r = write_own_ranges(save, map, &writer);
    return r < 0 ? write_failed(r, error) : 0;
}

/* This is slow, and makes all of the guest's memory resident, but it works on any host. */
static int have_vmm_save(const MemorySave *save, int to_state, const char *why, Error *error) {
    journal_log(EVENT_WARNING, LOG_WARNING, NULL, "The VMM saves all of the guest's memory, because %s.",
                why);
    int r = check_room(save, room_for_vmm_save(), error);
    if (r < 0)
        return r;
    if (ftruncate(to_state, 0) < 0 || lseek(to_state, 0, SEEK_SET) < 0)
        return write_failed(errno, error);
    auto_close int image = create_image(save);
    if (image < 0)
        return write_failed(image, error);
    return vmm_process_save(to_state, image, error);
}

int memory_save_write(const MemorySave *save, int to_state, Error *error) {
    ON_EXIT(memory_map_done) MemoryMap map = {0};
    auto_ranges MemoryRanges written = {0};

    if (!vmm_memory_is_open())
        return have_vmm_save(save, to_state, "this host does not let sbx read it", error);
    /* This comes first, because a VMM writes to its guest's memory as it saves the devices. */
    int r = vmm_process_save_state(to_state, error);
    if (r == -EOPNOTSUPP)
        return have_vmm_save(save, to_state, "it does not save its state alone", error);
    if (r < 0)
        return r;
    r = vmm_memory_locate(&map);
    if (r >= 0)
        r = vmm_memory_find_written(&map, &written);
    if (r < 0)
        return have_vmm_save(save, to_state, "sbx cannot tell which pages have changed", error);
    return write_written_pages(save, &map, &written, error);
}

/* Afterwards */

typedef struct Layer {
    int fd;
    uint64_t data_end;
    MemoryRanges ranges;
    uint64_t hidden_size; /* How much data the base has below the zeroes and the freed ranges. */
} Layer;

static void layer_done(Layer *layer) {
    fd_close(&layer->fd);
    memory_ranges_done(&layer->ranges);
}

static int append_inherited_pages(Layer *layer, MemoryRanges *inherited) {
    for (size_t i = 0; i < inherited->count; i++) {
        MemoryRange *range = &inherited->items[i];
        if (range->kind != RANGE_DATA)
            continue;
        int r = file_copy_range(vmm_memory_files()->changes, range->source, range->source + range->size,
                                layer->fd, layer->data_end);
        if (r < 0)
            return r;
        range->source = layer->data_end;
        layer->data_end += range->size;
    }
    return 0;
}

/* Reads this guest's own changes, and adds those of its parent's that they do not cover. */
static int read_with_inherited(Layer *layer) {
    auto_ranges MemoryRanges own = {0}, of_parent = {0}, inherited = {0};
    uint64_t memory = sandbox_machine()->memory;

    int r = memory_changes_read(layer->fd, memory, &own);
    if (r < 0)
        return r;
    if (vmm_memory_files()->changes >= 0) {
        r = memory_changes_read(vmm_memory_files()->changes, memory, &of_parent);
        if (r < 0)
            return r;
    }
    r = memory_ranges_uncovered(&of_parent, &own, &inherited);
    if (r < 0)
        return r;

    /* The table is cut off, so that none of it shows through a hole in the pages that are copied. */
    layer->data_end = MEMORY_CHANGES_DATA_START + memory_ranges_size(&own, RANGE_DATA);
    if (ftruncate(layer->fd, (off_t)layer->data_end) < 0)
        return -errno;
    r = append_inherited_pages(layer, &inherited);
    if (r < 0)
        return r;
    return memory_ranges_unite(&own, &inherited, &layer->ranges);
}

static int measure_base_below(const MemoryRange *range, uint64_t *ret) {
    uint64_t offset = range->start, end = memory_range_end(range), size = 0, total = 0;

    while (offset < end) {
        int r = file_next_extent(vmm_memory_files()->base, &offset, &size);
        if (r < 0)
            return r;
        if (r == 0 || offset >= end)
            break;
        total += MIN(size, end - offset);
        offset += size;
    }
    *ret = total;
    return 0;
}

/* Zeroes over a hole in the base are no change. */
static int drop_needless_ranges(Layer *layer) {
    size_t kept = 0;

    for (size_t i = 0; i < layer->ranges.count; i++) {
        MemoryRange range = layer->ranges.items[i];
        uint64_t hidden = 0;

        if (range.kind != RANGE_DATA) {
            int r = measure_base_below(&range, &hidden);
            if (r < 0)
                return r;
            if (hidden == 0)
                continue;
        }
        layer->hidden_size += hidden;
        layer->ranges.items[kept++] = range;
    }
    layer->ranges.count = kept;
    return 0;
}

static bool merge_pays(const MemorySave *save, const Layer *layer) {
    uint64_t data = memory_ranges_size(&layer->ranges, RANGE_DATA);
    uint64_t still_used = base_size() - MIN(base_size(), layer->hidden_size);

    if (save->is_short_lived || still_used + data > save->room)
        return false;
    /* A guest that has freed most of its base must not keep that on the disk for ever. */
    if (layer->hidden_size > MAX(LAYER_SIZE_ALWAYS_KEPT, 3 * still_used))
        return true;
    /* Zeroes cost a clone nothing if its VMM maps them. */
    if (sandbox_spec()->vmm->maps_changes)
        return layer_is_too_large(data);

    /* Each clone gets its own copy of a layer, where all would share one merged image. */
    uint64_t copy_size = data + memory_ranges_size(&layer->ranges, RANGE_ZEROES);
    return layer_is_too_large(copy_size) || save->clones * copy_size > still_used + copy_size;
}

static int copy_piece(int fd, uint64_t start, uint64_t end, uint64_t at, void *userdata) {
    const int *image = userdata;

    return file_copy_range(fd, start, end, *image, at);
}

static int merge(const MemorySave *save, const Layer *layer, int image) {
    LayeredMemory memory = {vmm_memory_files()->base, layer->fd, sandbox_machine()->memory, &layer->ranges};

    int r = memory_layers_visit(&memory, copy_piece, &image);
    if (r < 0)
        return r;
    return posix_result(unlinkat(save->folder, SNAPSHOT_CHANGES, 0));
}

static int finish(const MemorySave *save) {
    ON_EXIT(layer_done) Layer layer = {.fd = openat(save->folder, SNAPSHOT_CHANGES, O_RDWR | O_CLOEXEC)};
    if (layer.fd < 0)
        return -errno;
    int r = read_with_inherited(&layer);
    if (r < 0)
        return r;

    auto_close int image = openat(save->folder, part_names[PART_MEMORY], O_WRONLY | O_CLOEXEC);
    if (image >= 0)
        return merge(save, &layer, image);
    if (errno != ENOENT)
        return -errno;

    r = drop_needless_ranges(&layer);
    if (r < 0)
        return r;
    if (!merge_pays(save, &layer))
        return memory_changes_write(layer.fd, sandbox_machine()->memory, &layer.ranges, layer.data_end);
    image = create_image(save);
    if (image < 0)
        return image;
    return merge(save, &layer, image);
}

bool memory_save_is_unfinished(int folder) {
    /* Only a sure absence counts, because changes without their parent's would restore a broken guest. */
    return faccessat(folder, SNAPSHOT_CHANGES, F_OK, 0) == 0 || errno != ENOENT;
}

int memory_save_finish(const MemorySave *save, Error *error) {
    int r = finish(save);
    return r < 0 ? write_failed(r, error) : 0;
}
