/* Answers the question "usage": the guest's own figures for its memory and its disks. */
#include "query-usage.h"

#include <sys/statvfs.h>

#include "agent-paths.h"
#include "file.h"

#define MEMINFO_MAX (16 * KIB)

/* `label` starts with a newline unless it is that of the first line, because "Cached:" also ends another. */
static uint64_t meminfo_bytes(const char *meminfo, const char *label) {
    const char *line = strstr(meminfo, label);

    if (!line)
        return 0;
    return strtoull(line + strlen(label), NULL, 10) * KIB;
}

/* "Used" and "cache" are what free(1) calls "used" and "buff/cache". */
static int add_memory(Fields *record, Error *error) {
    auto_free char *meminfo = NULL;

    int r = file_read(AT_FDCWD, "/proc/meminfo", MEMINFO_MAX, &meminfo, NULL);
    if (r < 0)
        return error_system(error, r, "cannot read /proc/meminfo");
    uint64_t total = meminfo_bytes(meminfo, "MemTotal:");
    uint64_t available = meminfo_bytes(meminfo, "\nMemAvailable:");
    uint64_t cache = meminfo_bytes(meminfo, "\nBuffers:") + meminfo_bytes(meminfo, "\nCached:") +
                     meminfo_bytes(meminfo, "\nSReclaimable:");

    fields_add_number(record, "memory_total_bytes", total);
    fields_add_number(record, "memory_used_bytes", total - MIN(total, available));
    fields_add_number(record, "memory_cache_bytes", cache);
    return 0;
}

static int add_disk(Fields *record, const char *path, const char *total_key, const char *used_key,
                    Error *error) {
    struct statvfs disk;

    if (statvfs(path, &disk) < 0)
        return error_system(error, errno, "cannot measure %s", path);
    fields_add_number(record, total_key, (uint64_t)disk.f_blocks * disk.f_frsize);
    fields_add_number(record, used_key, (uint64_t)(disk.f_blocks - disk.f_bfree) * disk.f_frsize);
    return 0;
}

int answer_usage(const Query *query, Error *error) {
    ON_EXIT(fields_done) Fields record = {0};

    int r = add_memory(&record, error);
    if (r < 0)
        return r;
    /* The root is an overlay, which reports the figures of the scratch disk. */
    r = add_disk(&record, "/", "disk_total_bytes", "disk_used_bytes", error);
    if (r < 0)
        return r;
    r = add_disk(&record, WORKSPACE, "workspace_total_bytes", "workspace_used_bytes", error);
    if (r < 0)
        return r;
    query_answer(&record);
    return 0;
}
