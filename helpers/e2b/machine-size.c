#include "machine-size.h"

#include "members.h"
#include "order.h"

#define CPU_COUNT_MAX 32
#define MEMORY_MIB_LEAST 128
#define MEMORY_MIB_MAX 4194304

int machine_size_read(const json_t *body, json_t *order, Error *error) {
    uint64_t cpus = 0, memory_mib = 0;

    int r = member_count(body, "cpuCount", 1, CPU_COUNT_MAX, &cpus, error);
    if (r < 0)
        return r;
    r = member_count(body, "memoryMB", MEMORY_MIB_LEAST, MEMORY_MIB_MAX, &memory_mib, error);
    if (r < 0)
        return r;
    if (cpus > 0)
        order_set(order, KEY_VCPUS, cpus * order_unit(KEY_VCPUS));
    if (memory_mib > 0)
        order_set(order, KEY_MEMORY, memory_mib * MIB);
    return 0;
}
