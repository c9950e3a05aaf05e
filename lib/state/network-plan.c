/* Writes and reads a job's network plan. An update reads and rewrites the plan of a job that an earlier
 * release may have started, for that release's proxy and supervisor. So members are only added. */
#include "network-plan.h"

#include "file.h"
#include "paths.h"
#include "slot.h"

#define PLAN_FORMAT 1

/* A destination is stored as [kind, address, prefix, first port, last port, name]. */
#define DESTINATION_FORMAT "[i,I,i,i,i,s]"

static json_t *list_to_json(const Buffer *list) {
    auto_json json_t *array = json_array();

    DESTINATION_EACH (each, list) {
        json_t *entry = json_pack(DESTINATION_FORMAT, each->kind, (json_int_t)each->range.address,
                                  each->range.prefix, each->first_port, each->last_port, each->name);
        if (json_array_append_new(array, entry) < 0)
            return NULL;
    }
    return TAKE(array);
}

static int append_destination(json_t *entry, Buffer *list) {
    int kind, prefix, first_port, last_port;
    json_int_t address;
    const char *name;

    if (json_unpack(entry, DESTINATION_FORMAT, &kind, &address, &prefix, &first_port, &last_port, &name) < 0)
        return -EBADMSG;
    if (prefix < 0 || prefix > 32)
        return -EBADMSG;
    Destination destination = {
        .kind = (DestinationKind)kind,
        .range = {(uint32_t)address, (unsigned)prefix},
        .first_port = (uint16_t)first_port,
        .last_port = (uint16_t)last_port,
    };
    snprintf(destination.name, sizeof destination.name, "%s", name);
    return buffer_append(list, &destination, sizeof destination);
}

static int list_from_json(const json_t *plan, const char *key, Buffer *list) {
    const json_t *array = json_object_get(plan, key);

    if (!json_is_array(array))
        return -EBADMSG;
    for (size_t i = 0; i < json_array_size(array); i++) {
        int r = append_destination(json_array_get(array, i), list);
        if (r < 0)
            return r;
    }
    return 0;
}

int network_plan_write(int fd, const NetworkPlan *plan) {
    const Policy *policy = &plan->policy;
    /* clang-format off */
    auto_json json_t *json = json_pack("{s:i,s:I,s:I,s:i,s:O,s:s,s:o,s:o,s:o,s:o,s:o}",
        "format", PLAN_FORMAT,
        "subnet", (json_int_t)plan->subnet,
        "bandwidth", (json_int_t)plan->bandwidth,
        "connections_max", plan->connections_max,
        "settings", plan->settings,
        "failure", plan->failure.message,
        "allowed", list_to_json(&policy->allowed),
        "denied", list_to_json(&policy->denied),
        "closed", list_to_json(&policy->closed),
        "private", list_to_json(&policy->private),
        "unblocked", list_to_json(&policy->unblocked));
    /* clang-format on */

    auto_free char *text = json_dumps(json, JSON_COMPACT);
    if (!text)
        return -ENOMEM;
    if (ftruncate(fd, 0) < 0)
        return -errno;
    return pwrite_all(fd, text, strlen(text), 0);
}

static int policy_from_json(const json_t *json, Policy *policy) {
    const struct {
        const char *key;
        Buffer *list;
    } lists[] = {
        {"allowed", &policy->allowed}, {"denied", &policy->denied},       {"closed", &policy->closed},
        {"private", &policy->private}, {"unblocked", &policy->unblocked},
    };

    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        int r = list_from_json(json, lists[i].key, lists[i].list);
        if (r < 0)
            return r;
    }
    return 0;
}

int network_plan_read_fd(int fd, NetworkPlan *ret) {
    auto_json json_t *json = NULL;
    auto_free char *text = NULL;
    size_t size;

    if (lseek(fd, 0, SEEK_SET) < 0)
        return -errno;
    int r = fd_read_all(fd, JSON_FILE_MAX, &text, &size);
    if (r < 0)
        return r;
    r = json_parse_object(text, size, &json);
    if (r < 0)
        return r;
    if (json_get_number(json, "format", 0) != PLAN_FORMAT)
        return -EPROTO;

    ret->subnet = (uint32_t)json_get_number(json, "subnet", 0);
    ret->bandwidth = json_get_limit(json, "bandwidth", 0);
    ret->connections_max = (unsigned)json_get_number(json, "connections_max", 0);
    ret->settings = json_incref(json_object_get(json, "settings"));
    snprintf(ret->failure.message, sizeof ret->failure.message, "%s", json_get_text(json, "failure", ""));
    return policy_from_json(json, &ret->policy);
}

int network_plan_open(const char *name) {
    return posix_result(open(job_path(SBX_JOBS_DIR, name, JOB_NETWORK).text, O_RDONLY | O_CLOEXEC));
}

int network_plan_read(const char *name, NetworkPlan *ret) {
    auto_close int fd = network_plan_open(name);
    if (fd < 0)
        return fd;
    return network_plan_read_fd(fd, ret);
}

void network_plan_done(NetworkPlan *plan) {
    policy_done(&plan->policy);
    json_decref(TAKE(plan->settings));
}
