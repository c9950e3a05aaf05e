/* A VMM maps its guest's memory privately, so each page that the guest has written is an anonymous one.
 * /proc/PID/pagemap names those pages, and /proc/PID/mem has their content. The VMM takes no part in that,
 * and no other page becomes resident. */
#include "vmm-memory.h"

#include <sys/socket.h>

#include "confine.h"
#include "file.h"
#include "memory-layers.h"
#include "packet.h"
#include "process.h"
#include "sandbox-spec.h"
#include "vmm-control.h"

/* The kernel allows a process 65530 mappings by default, and each takes a line. */
#define MAPS_SIZE_MAX (32 * MIB)

/* The bits of an entry in pagemap. */
#define PAGE_OF_FILE (UINT64_C(1) << 61)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGEMAP_BATCH 8192

static struct {
    MemoryFiles files;
    int maps, pagemap, mem;
} memory = {.files = {.base = -1, .changes = -1, .opener = -1}, .maps = -1, .pagemap = -1, .mem = -1};

static int send_descriptor(int socket, int process, const char *name, int flags) {
    auto_close int fd = openat(process, name, flags | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    return packet_send(socket, &(struct iovec){"", 1}, 1, fd);
}

int vmm_memory_send_descriptors(int socket, int process, bool writes_changes) {
    const struct {
        const char *name;
        int flags;
        bool needed;
    } table[] = {
        {"maps", O_RDONLY, writes_changes}, {"mem", O_WRONLY, writes_changes}, {"maps", O_RDONLY, true},
        {"pagemap", O_RDONLY, true},        {"mem", O_RDONLY, true},
    };
    char nothing;

    assert_unprivileged();
    if (read(socket, &nothing, 1) != 0)
        return EXIT_FAILURE;
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (table[i].needed && send_descriptor(socket, process, table[i].name, table[i].flags) < 0)
            return EXIT_FAILURE;
    return EXIT_SUCCESS;
}

static int receive_descriptor(int access_mode) {
    auto_close int fd = -1;
    char byte;

    (void)shutdown(memory.files.opener, SHUT_WR);
    if (packet_receive(memory.files.opener, &byte, 1, &fd) <= 0 || fd < 0)
        return -EACCES;
    if ((fcntl(fd, F_GETFL) & O_ACCMODE) != access_mode)
        return -EACCES;
    return take_fd(&fd);
}

void vmm_memory_init(const MemoryFiles *files) {
    memory.files = *files;
}

void vmm_memory_done(void) {
    fd_close(&memory.files.base);
    fd_close(&memory.files.changes);
    fd_close(&memory.files.opener);
    fd_close(&memory.maps);
    fd_close(&memory.pagemap);
    fd_close(&memory.mem);
}

const MemoryFiles *vmm_memory_files(void) {
    return &memory.files;
}

void vmm_memory_open(void) {
    if (memory.files.opener < 0)
        return;
    memory.maps = receive_descriptor(O_RDONLY);
    memory.pagemap = receive_descriptor(O_RDONLY);
    memory.mem = receive_descriptor(O_RDONLY);
    fd_close(&memory.files.opener);
    (void)process_wait(memory.files.opener_pid);
}

bool vmm_memory_is_open(void) {
    return memory.maps >= 0 && memory.pagemap >= 0 && memory.mem >= 0;
}

static const VmmMemoryLayout *layout(void) {
    return &vmm_control_for(sandbox_spec()->vmm)->memory;
}

static int read_map(int maps, MemoryMap *ret) {
    const Machine *machine = sandbox_machine();
    auto_free char *text = NULL;

    if (lseek(maps, 0, SEEK_SET) < 0)
        return -errno;
    int r = fd_read_all(maps, MAPS_SIZE_MAX, &text, NULL);
    if (r < 0)
        return r;
    return memory_map_parse(text, machine->memory, layout()->low_max, machine->restored, ret);
}

/* Moves bytes between a buffer and the guest's memory, in the direction that `mem` is open for. */
static int transfer(const MemoryMap *map, int mem, bool writes, uint64_t start, char *data, size_t size) {
    while (size > 0) {
        const MemoryRegion *region = start < map->high.start ? &map->low : &map->high;
        uint64_t offset = start - region->start;
        size_t length = MIN(size, region->size - offset);
        off_t address = (off_t)(region->address + offset);

        ssize_t n = writes ? pwrite(mem, data, length, address) : pread(mem, data, length, address);
        if (n <= 0)
            return n < 0 ? -errno : -EIO;
        start += (uint64_t)n;
        data += n;
        size -= (size_t)n;
    }
    return 0;
}

int vmm_memory_read(const MemoryMap *map, uint64_t start, void *data, size_t size) {
    return transfer(map, memory.mem, /* writes= */ false, start, data, size);
}

static bool has_low_mark(const MemoryMap *map) {
    char found[sizeof layout()->low_mark];

    if (layout()->low_mark[0] == '\0')
        return false;
    if (vmm_memory_read(map, layout()->low_mark_at, found, sizeof found) < 0)
        return false;
    return memcmp(found, layout()->low_mark, sizeof found) == 0;
}

int vmm_memory_locate(MemoryMap *ret) {
    ON_EXIT(memory_map_done) MemoryMap map = {0};

    int r = read_map(memory.maps, &map);
    if (r < 0)
        return r;
    if (map.is_guessed && !has_low_mark(&map))
        return -ENODATA;
    *ret = map;
    map = (MemoryMap){0};
    return 0;
}

static int add_written_pages(const uint64_t *entries, size_t count, uint64_t start, MemoryRanges *written) {
    size_t page_size = host_page_size();

    for (size_t i = 0; i < count; i++) {
        if (!(entries[i] & (PAGE_PRESENT | PAGE_SWAPPED)) || (entries[i] & PAGE_OF_FILE))
            continue;
        uint64_t page = start + i * page_size;
        int r = memory_ranges_add(written, (MemoryRange){page, page_size, RANGE_DATA, .source = page});
        if (r < 0)
            return r;
    }
    return 0;
}

static int scan_region(const MemoryRegion *region, MemoryRanges *written) {
    static uint64_t entries[PAGEMAP_BATCH];
    size_t page_size = host_page_size();

    for (uint64_t done = 0; done < region->size; done += PAGEMAP_BATCH * page_size) {
        size_t count = MIN(PAGEMAP_BATCH, (region->size - done) / page_size);
        uint64_t first = (region->address + done) / page_size;

        ssize_t n = pread(memory.pagemap, entries, count * sizeof *entries, (off_t)(first * sizeof *entries));
        if (n != (ssize_t)(count * sizeof *entries))
            return n < 0 ? -errno : -EIO;
        int r = add_written_pages(entries, count, region->start + done, written);
        if (r < 0)
            return r;
    }
    return 0;
}

int vmm_memory_find_written(const MemoryMap *map, MemoryRanges *ret) {
    auto_ranges MemoryRanges written = {0};

    int r = scan_region(&map->low, &written);
    if (r < 0)
        return r;
    r = scan_region(&map->high, &written);
    if (r < 0)
        return r;
    *ret = written;
    written = (MemoryRanges){0};
    return 0;
}

static int write_range(const MemoryMap *map, int mem, const MemoryRange *range) {
    static char block[256 * KIB];

    for (uint64_t done = 0; done < range->size; done += sizeof block) {
        size_t size = MIN(sizeof block, range->size - done);

        if (range->kind == RANGE_ZEROES)
            memset(block, 0, size);
        else if (pread(memory.files.changes, block, size, (off_t)(range->source + done)) != (ssize_t)size)
            return -EIO;
        int r = transfer(map, mem, /* writes= */ true, range->start + done, block, size);
        if (r < 0)
            return r;
    }
    return 0;
}

static int write_changes(const MemoryMap *map, int mem) {
    auto_ranges MemoryRanges saved = {0}, wanted = {0};
    MemoryRange of_vmm = {layout()->vmm_area_start, layout()->vmm_area_size};

    int r = memory_changes_read(memory.files.changes, sandbox_machine()->memory, &saved);
    if (r < 0)
        return r;
    r = memory_ranges_uncovered(&saved, &(MemoryRanges){&of_vmm, 1}, &wanted);
    if (r < 0)
        return r;
    for (size_t i = 0; i < wanted.count; i++) {
        /* Clearing a freed page would make it resident. */
        if (wanted.items[i].kind == RANGE_FREED)
            continue;
        r = write_range(map, mem, &wanted.items[i]);
        if (r < 0)
            return r;
    }
    return 0;
}

int vmm_memory_apply_changes(Error *error) {
    ON_EXIT(memory_map_done) MemoryMap map = {0};

    /* The opener can do its work while the guest starts, so that vmm_memory_open() need not wait. */
    (void)shutdown(memory.files.opener, SHUT_WR);
    if (memory.files.changes < 0)
        return 0;

    auto_close int maps = receive_descriptor(O_RDONLY);
    auto_close int mem = receive_descriptor(O_WRONLY);
    if (maps < 0 || mem < 0)
        return error_set(error, EACCES,
                         "this host does not let sbx write to the VMM's memory; see kernel.yama.ptrace_scope "
                         "in sbx.snapshot(5)");
    int r = read_map(maps, &map);
    if (r < 0)
        return error_system(error, r, "cannot find the guest's memory in the VMM");
    r = write_changes(&map, mem);
    if (r < 0)
        return error_system(error, r, "the changes to the guest's memory cannot be used");
    return 0;
}
