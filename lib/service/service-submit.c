/* Turning an order into a queued task. The order and its files are checked here, so that the caller hears of
 * a mistake at once and not from a worker later. */
#include "service-submit.h"

#include <sodium.h>

#include "built-image.h"
#include "format.h"
#include "key-stop.h"
#include "order.h"
#include "output.h"
#include "rights.h"
#include "service-tasks.h"
#include "storage-quota.h"
#include "stored-order.h"
#include "tar.h"
#include "task-queue.h"
#include "task-seal.h"
#include "task-snapshot.h"
#include "task-store.h"
#include "task-workers.h"
#include "volume-order.h"

#define ATTEMPTS_DEFAULT 3
#define LANES_FOR_EACH_TENANT_MAX 256
#define PRUNE_ONE_IN 256
#define SUBMISSION_TIMEOUT MINUTE
/* The worker must be able to send the order to a supervisor in one message of 2M. */
#define ORDER_MAX (2 * MIB - 64 * KIB)

static int add_input_file(TarWriter *writer, const json_t *file, Error *error) {
    const json_t *text = json_object_get(file, "content"), *encoded = json_object_get(file, "content_base64");
    const char *path = json_get_text(file, "path", "");
    ON_EXIT(buffer_done) Buffer content = {0};

    if (text && encoded)
        return refuse(error, "bad_request", "%s has both content and content_base64", path);
    int r = json_from_base64(encoded, &content);
    if (r < 0)
        return refuse(error, "bad_request", "the content of %s is not base64", path);
    r = buffer_append(&content, json_string_value(text), json_string_length(text));
    if (r < 0)
        return error_oom(error);

    const char *relative = text_after(path, "/workspace/") ?: path;
    mode_t mode = json_get_flag(file, "executable") ? 0755 : 0644;
    return tar_add_file(writer, relative, mode, &content, error);
}

static int pack_files(const json_t *list, Buffer *tar, Error *error) {
    const json_t *file;
    size_t i;

    if (json_array_size(list) == 0)
        return 0;
    auto_close int fd = tar_in_memory("", 0, error);
    if (fd < 0)
        return fd;
    auto_tar TarWriter *writer = NULL;
    int r = tar_writer_new(fd, &writer, error);
    if (r < 0)
        return r;
    json_array_foreach (list, i, file) {
        r = add_input_file(writer, file, error);
        if (r < 0)
            return r;
    }
    r = tar_writer_finish(writer, error);
    if (r < 0)
        return r;
    return tar_to_memory(fd, tar, error);
}

/* Checks that the tar would unpack within *room, and subtracts the size of its files from that. */
static int check_tar(const Buffer *tar, uint64_t *room, Error *error) {
    if (buffer_size(tar) == 0)
        return 0;
    auto_close int fd = tar_in_memory(buffer_data(tar), buffer_size(tar), error);
    if (fd < 0)
        return fd;
    int64_t size = tar_unpack(fd, -1, &(TreeRules){.size_max = *room}, error);
    if (size < 0)
        return (int)size;
    *room -= (uint64_t)size;
    return 0;
}

static int take_archive(const json_t *encoded, Buffer *tar, uint64_t *room, Error *error) {
    if (json_from_base64(encoded, tar) < 0)
        return refuse(error, "bad_request", "must be base64");
    return check_tar(tar, room, error);
}

static int take_file_list(const json_t *list, Buffer *tar, uint64_t *room, Error *error) {
    int r = pack_files(list, tar, error);
    if (r < 0)
        return r;
    return check_tar(tar, room, error);
}

/* A failed check names only the room that was left, which is no number that the caller knows. */
static int refuse_input(Request *request, const char *member, int code, Error *error) {
    if (has_reason(error, "too_large"))
        order_refuse_files(service_setting(request->service, KEY_TASK_MAX_FILES), error);
    return blame_member(&request->blame, member, code);
}

static int take_inputs(Request *request, const json_t *order, TaskFiles *files, Error *error) {
    uint64_t room = service_setting(request->service, KEY_TASK_MAX_FILES);

    int r = take_archive(json_object_get(order, "archive_base64"), &files->of[TASK_ARCHIVE], &room, error);
    if (r < 0)
        return refuse_input(request, "archive_base64", r, error);
    r = take_file_list(json_object_get(order, "files"), &files->of[TASK_FILES], &room, error);
    if (r < 0)
        return refuse_input(request, "files", r, error);
    return 0;
}

/* Reads the order as the worker will. */
static int check_order(Request *request, const json_t *order, Error *error) {
    ON_EXIT(settings_done) Settings settings = {0};
    auto_strv char **environment = NULL;
    const char *member = NULL;

    int r = order_to_settings(order, &settings, &member, error);
    if (r < 0)
        return blame_member(&request->blame, member, r);
    return order_environment(order, &environment, error);
}

static int take_order(json_t *order, TaskFiles *files, Error *error) {
    static const char *const stored_elsewhere[] = {"files",    "archive_base64", "secrets",
                                                   "metadata", "priority",       "max_attempts"};
    auto_json json_t *stored = json_copy(order);

    for (size_t i = 0; i < COUNT_OF(stored_elsewhere); i++)
        json_object_del(stored, stored_elsewhere[i]);
    if (order_prepare_for_store(stored) < 0)
        return error_oom(error);
    auto_free char *text = json_dumps(stored, JSON_FLAGS);
    if (!text)
        return error_oom(error);

    size_t secrets_size = json_dumpb(json_object_get(order, "secrets"), NULL, 0, JSON_COMPACT);
    if (strlen(text) + secrets_size > ORDER_MAX)
        return refuse(error, "too_large",
                      "the command and its environment pass the limit of 2M; pass data in a file");
    if (buffer_append(&files->of[TASK_ORDER], text, strlen(text)) < 0)
        return error_oom(error);
    return 0;
}

/* Fills in the task's files. *ret_seal is set only if the order has secrets. */
static int make_files(Request *request, json_t *order, TaskFiles *files, Seal *ret_seal, Error *error) {
    int r = take_order(order, files, error);
    if (r < 0)
        return r;
    r = take_inputs(request, order, files, error);
    if (r < 0)
        return r;
    if (!order_has_secrets(order))
        return 0;
    r = seal_load(request->service->folder, ret_seal, error);
    if (r < 0)
        return r;
    return seal_secrets(ret_seal, request->task, json_object_get(order, "secrets"), files, error);
}

/* What a host must offer to run the task. task-queue.h lists the members. */
static json_t *make_needs(const json_t *order, const json_t *assets, const Seal *seal) {
    bool has_network = !str_equal(json_get_text(order, "network", ""), "none") ||
                       json_get_flag(json_object_get(assets, "snapshot"), "network");

    return json_pack("{s:O,s:I,s:I,s:I,s:b,s:O*,s:s*,s:O*}", "image", json_object_get(order, "image"),
                     "vcpus", (json_int_t)order_get(order, KEY_VCPUS, 0), "memory",
                     (json_int_t)order_get(order, KEY_MEMORY, 0), "disk",
                     (json_int_t)order_get(order, KEY_DISK, 0), "network", has_network, "grants",
                     json_object_get(order, "grants"), "seal", seal->name[0] ? seal->name : NULL,
                     "architecture", json_object_get(order, "architecture"));
}

static int add_assets(const Caller *caller, const WorkerId *host, json_t *assets, json_t *needs) {
    json_t *members =
        json_pack("{s:s,s:s*}", "origin", host->text, "user", caller->is_user ? caller->tenant : NULL);

    if (json_object_update_new(assets, members) < 0)
        return -ENOMEM;
    return json_object_set(needs, "assets", assets) < 0 ? -ENOMEM : 0;
}

/* Adds the needs that only some hosts can meet. A built image is only on the host that built it. */
static int add_needs_of_host(const Request *request, json_t *assets, json_t *needs, Error *error) {
    bool has_assets = json_object_size(assets) > 0;
    WorkerId host;

    /* A snapshot has its own copy of the image. */
    if (json_object_get(assets, "snapshot"))
        json_object_del(needs, "image");
    bool has_built_image = built_image_has_id(json_get_text(needs, "image", ""));
    bool fits_released_hosts =
        str_equal(json_get_text(needs, "architecture", RELEASED_ARCHITECTURE), RELEASED_ARCHITECTURE);
    if (!has_assets && !has_built_image && fits_released_hosts)
        return 0;

    int r = worker_id(&host, error);
    if (r < 0)
        return r;
    if (has_built_image && json_object_set_new(needs, "worker", json_string(host.text)) < 0)
        return error_oom(error);
    if (has_assets && add_assets(&request->caller, &host, assets, needs) < 0)
        return error_oom(error);
    return needs_hide_from_released_workers(needs) < 0 ? error_oom(error) : 0;
}

/* The part of the order that is shown to callers. It is kept after the order has been erased. */
static json_t *make_summary(const json_t *order) {
    auto_strv char **argv = NULL;

    json_t *metadata = json_incref(json_object_get(order, "metadata"));
    if (!metadata)
        metadata = json_object();
    (void)json_to_strv(json_object_get(order, "command"), &argv);
    return json_pack("{s:o,s:O,s:O,s:I,s:I,s:O,s:o,s:O*,s:O*,s:o*}", "command", output_show_command(argv),
                     "image", json_object_get(order, "image"), "vcpus", json_object_get(order, "vcpus"),
                     "memory_mib", (json_int_t)(order_get(order, KEY_MEMORY, 0) / MIB), "disk_mib",
                     (json_int_t)(order_get(order, KEY_DISK, 0) / MIB), "timeout_seconds",
                     json_object_get(order, "timeout_seconds"), "metadata", metadata, "snapshot",
                     json_object_get(order, "snapshot"), "architecture",
                     json_object_get(order, "architecture"), "volumes", volume_order_describe(order));
}

static int check_lane_quota(Sql *store, const NewTask *task, Error *error) {
    auto_free char *lane = lane_name(task->tenant, task->needs);
    if (!lane)
        return error_oom(error);
    int others = lanes_count_others(store, task->tenant, lane, error);
    if (others < 0)
        return others;
    if (others >= LANES_FOR_EACH_TENANT_MAX)
        return refuse(
            error, "quota",
            "your queued tasks have reached the limit of %d different machines; wait for some to start",
            LANES_FOR_EACH_TENANT_MAX);
    return 0;
}

static int check_count_quota(const Request *request, Sql *store, Error *error) {
    uint64_t limit = caller_limit(&request->caller, "max_tasks"), count = 0;

    int r = task_count_unfinished(store, request->caller.tenant, &count, error);
    if (r < 0)
        return r;
    if (count >= limit)
        return refuse(error, "quota",
                      "you have reached your limit of %" PRIu64
                      " tasks that are queued or running; wait for some to finish",
                      limit);
    return 0;
}

static int check_storage_quota(const Request *request, Sql *store, const TaskFiles *files, Error *error) {
    uint64_t limit = service_setting(request->service, KEY_TASK_MAX_USE), bytes = 0;

    int r = task_tenant_bytes(store, request->caller.tenant, &bytes, error);
    if (r < 0)
        return r;
    bytes += buffer_size(&files->of[TASK_ARCHIVE]) + buffer_size(&files->of[TASK_FILES]);
    if (bytes > limit)
        return refuse(
            error, "quota",
            "your tasks' files would pass the limit of %s (TaskMaxUse=); remove some that have finished",
            format_size(limit).text);
    return 0;
}

/* key-stop.c relies on this lock and this check. */
static int insert_unless_revoked(const Request *request, Sql *store, const NewTask *task, Error *error) {
    const Caller *caller = &request->caller;

    if (caller->is_user)
        return task_insert(store, task, error);
    auto_close int lock = key_lock_submissions(request->service, caller->key, error);
    if (lock < 0)
        return lock;
    int r = caller_check_key(request->service, caller, error);
    if (r < 0)
        return r;
    return task_insert(store, task, error);
}

static int insert_within_quotas(const Request *request, Sql *store, const NewTask *task, Error *error) {
    int r;

    /* Counting and inserting are separate steps. The lock keeps a tenant's concurrent requests to this host
     * from exceeding a quota together. It does not cover the other hosts of a fleet. */
    Account account = account_of_request(request);
    auto_close int lock = account_lock(&account, SUBMISSION_TIMEOUT, error);
    if (lock < 0)
        return lock;
    if (randombytes_uniform(PRUNE_ONE_IN) == 0) {
        r = task_prune(store, task->tenant, error);
        if (r < 0)
            return r;
    }

    r = check_lane_quota(store, task, error);
    if (r < 0)
        return r;
    r = check_count_quota(request, store, error);
    if (r < 0)
        return r;
    r = check_storage_quota(request, store, task->files, error);
    if (r < 0)
        return r;
    r = account_charge_task(&account, task_files_size(task->files), error);
    if (r < 0)
        return r;
    return insert_unless_revoked(request, store, task, error);
}

/* JSON lets a caller write an integer as 3.0, so json_get_number() will not do. */
static int64_t integer_member(const json_t *order, const char *name, int64_t fallback) {
    const json_t *value = json_object_get(order, name);
    if (!value)
        return fallback;
    return (int64_t)json_number_value(value);
}

static int admit(Request *request, json_t *order, json_t *assets, Error *error) {
    int r;

    if (json_object_get(order, "snapshot"))
        r = task_snapshot_admit(request, order, assets, error);
    else
        r = rights_apply_to_task(request, order, error);
    if (r < 0)
        return r;
    return volume_order_add_assets(request, order, assets, error);
}

static int enqueue(Request *request, Sql *store, json_t *order, Error *error) {
    ON_EXIT(task_files_done) TaskFiles files = {0};
    auto_json json_t *assets = json_object();
    Seal seal = {0};

    int r = admit(request, order, assets, error);
    if (r < 0)
        return r;
    r = check_order(request, order, error);
    if (r < 0)
        return r;
    r = make_files(request, order, &files, &seal, error);
    if (r < 0)
        return r;

    auto_json json_t *needs = make_needs(order, assets, &seal), *summary = make_summary(order);
    r = add_needs_of_host(request, assets, needs, error);
    if (r < 0)
        return r;
    /* The key has no column, because older hosts of a fleet would refuse a store with a new schema. */
    if (!request->caller.is_user && json_object_set_new(summary, "key", json_string(request->caller.key)) < 0)
        return error_oom(error);
    NewTask task = {
        .id = request->task,
        .tenant = request->caller.tenant,
        .fingerprint = request->idempotency.fingerprint.text,
        .needs = needs,
        .summary = summary,
        .priority = integer_member(order, "priority", 0),
        .max_attempts = integer_member(order, "max_attempts", ATTEMPTS_DEFAULT),
        .files = &files,
    };
    return insert_within_quotas(request, store, &task, error);
}

/* A seed is known only to one host's registry. A task's id is derived from the idempotency key instead, so
 * that a retry finds the task through any host of a fleet. */
static void choose_id(Request *request) {
    TextHash hash = request->idempotency.row_key;

    if (!hash.text[0])
        hash = hash_texts(request->caller.tenant, request->idempotency.seed.text);
    snprintf(request->task, sizeof request->task, TASK_PREFIX "%.*s", TASK_ID_DIGITS, hash.text);
}

int tasks_submit(Request *request, json_t *order, json_t **ret, Error *error) {
    auto_json json_t *row = NULL;
    Sql *store;

    choose_id(request);
    int r = task_connection_open(request->service, &store, error);
    if (r < 0)
        return r;
    r = task_find(store, request->task, request->caller.tenant, &row, error);
    if (r < 0)
        return r;
    if (!row) {
        r = enqueue(request, store, order, error);
        if (r < 0)
            return r;
        r = task_find(store, request->task, request->caller.tenant, &row, error);
        if (r < 0)
            return r;
    }
    tasks_notify(store, NOTICE_QUEUED);

    const char *fingerprint = json_get_text(row, "fingerprint", NULL);
    if (!fingerprint || !str_equal(fingerprint, request->idempotency.fingerprint.text))
        return refuse(error, "idempotency_mismatch",
                      "this Idempotency-Key was used for another task; make a new one for each");
    return description_return(tasks_describe(row), ret, error);
}
