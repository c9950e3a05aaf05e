/* The balloon's driver reports free memory to the VMM, which gives it back to the host. But it begins only
 * two seconds after the memory was freed, nothing can hurry it, and it skips every piece below 2M. A save
 * would keep the old content of all that it has not reported.
 *
 * So the agent allocates that much memory, which the kernel fills with zeroes, and frees it again. The kernel
 * hands out the smallest pieces first and reported blocks last, so these are the pages that need it. The
 * agent writes only to memory that it owns, so a wrong estimate cannot damage the guest. */
#include "freed-memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <linux/kernel-page-flags.h>

#include "file.h"

#define BALLOON_DRIVER "/sys/bus/virtio/drivers/virtio_balloon"
/* Less than this is not worth the time that it takes to look for it. */
#define FREED_MIN (16 * MIB)
/* The kernel frees about this much of its own image and of the initramfs before the agent can count. */
#define FREED_BY_BOOT (16 * MIB)
/* The largest block in the kernel's lists of free memory, in pages. */
#define BLOCK_PAGES 1024
#define LEFT_FREE (4 * MIB)
#define WIPE_STEP (16 * MIB)

static uint64_t freed_at_last_wipe;

/* This counts a page each time that it is freed, so it is only an upper limit for the memory to wipe. */
static uint64_t freed_since_boot(void) {
    uint64_t pages = 0;

    (void)file_read_counter(AT_FDCWD, "/proc/vmstat", "pgfree ", &pages);
    return pages * (uint64_t)getpagesize();
}

void freed_memory_watch(void) {
    uint64_t freed = freed_since_boot();

    freed_at_last_wipe = freed - MIN(freed, FREED_BY_BOOT);
}

/* The kernel marks the first page of a reported block with the flag that otherwise means "up to date". */
static int measure_reported(uint64_t *ret) {
    const uint64_t reported = (1U << KPF_BUDDY) | (1U << KPF_UPTODATE);
    uint64_t blocks = 0, flags;

    auto_close int fd = open("/proc/kpageflags", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    for (off_t at = 0; pread(fd, &flags, sizeof flags, at) == sizeof flags; at += BLOCK_PAGES * sizeof flags)
        if ((flags & reported) == reported)
            blocks++;
    *ret = blocks * BLOCK_PAGES * (uint64_t)getpagesize();
    return 0;
}

/* Returns how much free memory is not reported, and can be taken without pushing files out of the cache. */
static uint64_t measure_unreported(void) {
    uint64_t reported = 0, minimum_kib = 0, available_kib = 0;
    struct sysinfo info;

    if (measure_reported(&reported) < 0)
        return 0;
    if (file_read_counter(AT_FDCWD, "/proc/sys/vm/min_free_kbytes", "", &minimum_kib) < 0)
        return 0;
    if (file_read_counter(AT_FDCWD, "/proc/meminfo", "MemAvailable:", &available_kib) < 0)
        return 0;
    if (sysinfo(&info) < 0)
        return 0;

    uint64_t free_bytes = (uint64_t)info.freeram * info.mem_unit;
    uint64_t untouched = MAX(reported, 2 * minimum_kib * KIB + LEFT_FREE);
    uint64_t unreported = free_bytes - MIN(free_bytes, untouched);
    /* A large guest keeps free memory in reserve in its low zones. Asking for that would kill a process. */
    return MIN(unreported, available_kib * KIB);
}

static void allocate_and_free(size_t size, usec_t deadline) {
    char *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return;

    /* Huge pages would pass over the small pieces. */
    (void)madvise(memory, size, MADV_NOHUGEPAGE);
    for (size_t done = 0; done < size && now(CLOCK_MONOTONIC) < deadline; done += WIPE_STEP)
        if (madvise(memory + done, MIN(size - done, WIPE_STEP), MADV_POPULATE_WRITE) < 0)
            break;
    (void)munmap(memory, size);
}

void freed_memory_wipe(usec_t deadline) {
    uint64_t total = freed_since_boot();
    uint64_t freed = total - MIN(total, freed_at_last_wipe);

    if (freed < FREED_MIN)
        return;
    /* Without the driver, memory that was never used would look like memory that needs wiping. */
    if (access(BALLOON_DRIVER, F_OK) < 0)
        return;

    uint64_t unreported = measure_unreported();
    allocate_and_free(MIN(freed, unreported), deadline);
    freed_at_last_wipe = freed_since_boot();
}
