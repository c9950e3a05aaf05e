#include "firecracker-limits.h"

#include "volume-mount.h"

/* A token bucket starts full, so its size is also the first burst. A size of 0 means no limit, and lifts the
 * one that a saved guest has. */
static json_t *token_bucket(uint64_t each_second) {
    uint64_t size = each_second == FOREVER ? 0 : each_second;
    return json_pack("{s:I,s:i}", "size", (json_int_t)size, "refill_time", 1000);
}

json_t *firecracker_disk_limiter(const Machine *machine) {
    return json_pack("{s:o,s:o}", "bandwidth", token_bucket(machine->disk_bandwidth), "ops",
                     token_bucket(machine->disk_iops));
}

json_t *firecracker_network_limiter(const Machine *machine) {
    return json_pack("{s:o}", "bandwidth", token_bucket(machine->network_bandwidth));
}

static int add_drive_call(json_t *calls, const char *drive, const Machine *machine) {
    char request[64];

    snprintf(request, sizeof request, "PATCH /drives/%s", drive);
    json_t *body =
        json_pack("{s:s,s:o}", "drive_id", drive, "rate_limiter", firecracker_disk_limiter(machine));
    return json_object_set_new(calls, request, body);
}

static int add_network_call(json_t *calls, const Machine *machine) {
    json_t *body = json_pack("{s:s,s:o,s:o}", "iface_id", FIRECRACKER_INTERFACE, "rx_rate_limiter",
                             firecracker_network_limiter(machine), "tx_rate_limiter",
                             firecracker_network_limiter(machine));
    return json_object_set_new(calls, "PATCH /network-interfaces/" FIRECRACKER_INTERFACE, body);
}

json_t *firecracker_limit_calls(const Machine *machine) {
    auto_json json_t *calls = json_object();

    for (VmmDisk disk = 0; disk < VMM_DISK_COUNT; disk++)
        if (add_drive_call(calls, vmm_disk_names[disk], machine) < 0)
            return NULL;
    for (unsigned i = 0; i < machine->volumes; i++)
        if (add_drive_call(calls, volume_drive_name(i).text, machine) < 0)
            return NULL;
    if (machine->has_network && add_network_call(calls, machine) < 0)
        return NULL;
    return TAKE(calls);
}
