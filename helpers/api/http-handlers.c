/* The handler for each operation of sdk/openapi.yaml.
 *
 * A handler only passes the request's arguments to an operation of lib/service, and its result to the reply.
 * The arguments and the body have already been validated against the contract. */
#include "http-handlers.h"

#include "http-files.h"
#include "http-images.h"
#include "http-mcp.h"
#include "http-volumes.h"
#include "order.h"
#include "port-websocket.h"
#include "prometheus.h"
#include "service-aliases.h"
#include "service-contexts.h"
#include "service-executions.h"
#include "service-host.h"
#include "service-keys.h"
#include "service-lookups.h"
#include "service-previews.h"
#include "service-processes.h"
#include "service-sandboxes.h"
#include "service-snapshots.h"
#include "service-storage.h"
#include "service-submit.h"
#include "service-tasks.h"
#include "service-update.h"
#include "service-usage.h"
#include "service-workers.h"
#include "task-images.h"

#define PAGE_LIMIT_DEFAULT 20
#define TYPE_BYTES "application/octet-stream"
#define TYPE_TAR "application/x-tar"

static const char *argument(const Call *call, const char *name) {
    return route_text(&call->route, name);
}

/* The contract accepts 5.0 as an integer, so json_get_number() will not do. */
static uint64_t count_in(const json_t *object, const char *name, uint64_t fallback) {
    const json_t *value = json_object_get(object, name);
    if (!value)
        return fallback;
    return (uint64_t)json_number_value(value);
}

static usec_t wait_of(const Call *call) {
    double seconds = json_number_value(json_object_get(call->route.arguments, "wait_seconds"));

    return (usec_t)(seconds * SECOND);
}

Page page_of(const Call *call) {
    return (Page){
        .after = argument(call, "starting_after"),
        .limit = count_in(call->route.arguments, "limit", PAGE_LIMIT_DEFAULT),
    };
}

static ExecutionId execution_of(const Call *call) {
    return execution_id(argument(call, "sandbox"), argument(call, "execution"));
}

static int reply_deleted(Call *call, const char *id, Error *error) {
    return description_return(json_pack("{s:s,s:b}", "id", id, "deleted", true), &call->reply.json, error);
}

/* `file` is an operation's result: a descriptor, or a negative errno. */
static int reply_file(Call *call, int file, const char *content_type) {
    if (file < 0)
        return file;
    reply_set_file(&call->reply, file, content_type);
    return 0;
}

/* Sandboxes */

static int create_sandbox(Call *call, Error *error) {
    return sandbox_create(&call->request, call->body.json, &call->reply.json, error);
}

static int list_sandboxes(Call *call, Error *error) {
    Page page = page_of(call);
    SandboxFilter filter = {
        .metadata = json_object_get(call->route.arguments, "metadata"),
        .state = argument(call, "state"),
        .image = argument(call, "image"),
        .created_after = json_number_value(json_object_get(call->route.arguments, "created_after")),
    };

    return sandbox_list(&call->request, &page, &filter, &call->reply.json, error);
}

static int get_sandbox(Call *call, Error *error) {
    return sandbox_get(&call->request, argument(call, "sandbox"), &call->reply.json, error);
}

static int get_or_create_sandbox(Call *call, Error *error) {
    return alias_get_or_create(&call->request, argument(call, "alias"), call->body.json, &call->reply.json,
                               error);
}

static int find_sandbox(Call *call, Error *error) {
    return alias_get(&call->request, argument(call, "alias"), &call->reply.json, error);
}

static int get_usage(Call *call, Error *error) {
    return sandbox_get_usage(&call->request, argument(call, "sandbox"), &call->reply.json, error);
}

static int stop_sandbox(Call *call, Error *error) {
    return sandbox_stop(&call->request, argument(call, "sandbox"), &call->reply.json, error);
}

static int extend_sandbox(Call *call, Error *error) {
    usec_t ttl = order_get(call->body.json, KEY_TTL, 0);

    return sandbox_extend(&call->request, argument(call, "sandbox"), ttl, &call->reply.json, error);
}

static int update_sandbox(Call *call, Error *error) {
    return sandbox_update(&call->request, argument(call, "sandbox"), call->body.json, &call->reply.json,
                          error);
}

static int pause_sandbox(Call *call, Error *error) {
    bool disks_only = json_get_flag(call->body.json, "disks_only");

    return sandbox_pause(&call->request, argument(call, "sandbox"), disks_only, &call->reply.json, error);
}

static int resume_sandbox(Call *call, Error *error) {
    return sandbox_resume(&call->request, argument(call, "sandbox"), &call->reply.json, error);
}

static int roll_back_sandbox(Call *call, Error *error) {
    const char *snapshot = json_get_text(call->body.json, "snapshot", "");

    return sandbox_rollback(&call->request, argument(call, "sandbox"), snapshot, &call->reply.json, error);
}

static int fork_sandbox(Call *call, Error *error) {
    ForkOptions options = {
        .count = count_in(call->body.json, "count", 1),
        .identical = json_get_flag(call->body.json, "identical"),
        .metadata = json_object_get(call->body.json, "metadata"),
        .copy_secrets = json_get_flag(call->body.json, "copy_secrets"),
    };

    return sandbox_fork(&call->request, argument(call, "sandbox"), &options, &call->reply.json, error);
}

/* Executions */

static int create_execution(Call *call, Error *error) {
    return execution_start(&call->request, argument(call, "sandbox"), call->body.json, &call->reply.json,
                           error);
}

static int create_eval(Call *call, Error *error) {
    return execution_start_eval(&call->request, argument(call, "sandbox"), call->body.json, &call->reply.json,
                                error);
}

static int list_executions(Call *call, Error *error) {
    Page page = page_of(call);

    return execution_list(&call->request, argument(call, "sandbox"), &page, &call->reply.json, error);
}

static int get_execution(Call *call, Error *error) {
    return execution_get(&call->request, execution_of(call), wait_of(call), &call->reply.json, error);
}

static int stream_execution(Call *call, Error *error) {
    const char *last_event = argument(call, "Last-Event-ID");
    EventStream *stream = NULL;
    StreamStart start = {
        .stdout_offset = count_in(call->route.arguments, "stdout_offset", 0),
        .stderr_offset = count_in(call->route.arguments, "stderr_offset", 0),
        .with_outputs = json_object_get(call->route.arguments, "outputs_offset") != NULL,
        .outputs_offset = count_in(call->route.arguments, "outputs_offset", 0),
        .duration = json_object_get(call->route.arguments, "wait_seconds") ? wait_of(call) : FOREVER,
        /* Over TCP, the headers are held back until something follows them. */
        .with_comment = !call->session->peer.is_unix,
    };

    if (last_event)
        stream_start_after_event(&start, last_event);
    int r = event_stream_new(&call->request, execution_of(call), &start, &stream, error);
    if (r < 0)
        return r;
    reply_set_stream(&call->reply, stream);
    return 0;
}

static int write_stdin(Call *call, Error *error) {
    ExecutionInput input = {
        .file = call->body.file,
        .size = call->body.size,
        .offset = count_in(call->route.arguments, "offset", INPUT_APPEND),
        .close = json_get_flag(call->route.arguments, "close"),
    };

    return execution_write(&call->request, execution_of(call), &input, &call->reply.json, error);
}

static int resize_execution(Call *call, Error *error) {
    int rows = (int)count_in(call->body.json, "rows", 0);
    int columns = (int)count_in(call->body.json, "columns", 0);

    return execution_resize(&call->request, execution_of(call), rows, columns, &call->reply.json, error);
}

static int cancel_execution(Call *call, Error *error) {
    return execution_cancel(&call->request, execution_of(call), &call->reply.json, error);
}

static int signal_execution(Call *call, Error *error) {
    return execution_signal(&call->request, execution_of(call), call->body.json, &call->reply.json, error);
}

static ShellId shell_of(const Call *call) {
    return (ShellId){.sandbox = argument(call, "sandbox"), .name = argument(call, "shell")};
}

static int create_shell_call(Call *call, Error *error) {
    return shell_start_call(&call->request, shell_of(call), call->body.json, &call->reply.json, error);
}

static int list_shells(Call *call, Error *error) {
    Page page = page_of(call);

    return shell_list(&call->request, argument(call, "sandbox"), &page, &call->reply.json, error);
}

static int close_shell(Call *call, Error *error) {
    int r = shell_close(&call->request, shell_of(call), error);
    if (r < 0)
        return r;
    return reply_deleted(call, argument(call, "shell"), error);
}

/* Contexts */

static ContextId context_of(const Call *call) {
    return (ContextId){.sandbox = argument(call, "sandbox"), .name = argument(call, "context")};
}

static int list_contexts(Call *call, Error *error) {
    Page page = page_of(call);

    return context_list(&call->request, argument(call, "sandbox"), &page, &call->reply.json, error);
}

static int restart_context(Call *call, Error *error) {
    return context_restart(&call->request, context_of(call), &call->reply.json, error);
}

static int remove_context(Call *call, Error *error) {
    int r = context_remove(&call->request, context_of(call), error);
    if (r < 0)
        return r;
    return reply_deleted(call, argument(call, "context"), error);
}

/* Previews */

static PreviewOptions preview_options_of(const Call *call) {
    const json_t *body = call->body.json;

    return (PreviewOptions){
        .port = (uint16_t)count_in(body, "port", 0),
        .is_public = json_get_flag(body, "public"),
        .lifetime = (usec_t)(json_number_value(json_object_get(body, "lifetime_seconds")) * SECOND),
    };
}

static int create_preview(Call *call, Error *error) {
    PreviewOptions options = preview_options_of(call);

    return previews_create(&call->request, argument(call, "sandbox"), &options, &call->reply.json, error);
}

static int create_local_preview(Call *call, Error *error) {
    PreviewOptions options = preview_options_of(call);

    return previews_create_local(&call->request, &options, &call->reply.json, error);
}

static int list_previews(Call *call, Error *error) {
    Page page = page_of(call);

    return previews_list(&call->request, argument(call, "sandbox"), &page, &call->reply.json, error);
}

static int delete_preview(Call *call, Error *error) {
    const char *id = argument(call, "preview");

    int r = previews_delete(&call->request, id, error);
    if (r < 0)
        return r;
    return reply_deleted(call, id, error);
}

/* Snapshots */

static int create_snapshot(Call *call, Error *error) {
    const json_t *body = call->body.json;
    SnapshotOptions options = {
        .once = json_get_flag(body, "once"),
        .disks_only = json_get_flag(body, "disks_only"),
        .copy_secrets = json_get_flag(body, "copy_secrets"),
        .metadata = json_object_get(body, "metadata"),
    };

    return snapshots_create(&call->request, json_get_text(body, "sandbox", ""), &options, &call->reply.json,
                            error);
}

static int list_snapshots(Call *call, Error *error) {
    Page page = page_of(call);

    return snapshots_list(&call->request, &page, &call->reply.json, error);
}

static int get_snapshot(Call *call, Error *error) {
    return snapshots_get(&call->request, argument(call, "snapshot"), &call->reply.json, error);
}

static int delete_snapshot(Call *call, Error *error) {
    const char *id = argument(call, "snapshot");

    int r = snapshots_delete(&call->request, id, error);
    if (r < 0)
        return r;
    return reply_deleted(call, id, error);
}

/* Tasks */

static int create_task(Call *call, Error *error) {
    return tasks_submit(&call->request, call->body.json, &call->reply.json, error);
}

static int list_tasks(Call *call, Error *error) {
    Page page = page_of(call);

    return tasks_list(&call->request, argument(call, "state"), &page, &call->reply.json, error);
}

static int get_task(Call *call, Error *error) {
    return tasks_get(&call->request, argument(call, "task"), wait_of(call), &call->reply.json, error);
}

static int cancel_task(Call *call, Error *error) {
    return tasks_cancel(&call->request, argument(call, "task"), &call->reply.json, error);
}

static int delete_task(Call *call, Error *error) {
    const char *id = argument(call, "task");

    int r = tasks_delete(&call->request, id, error);
    if (r < 0)
        return r;
    return reply_deleted(call, id, error);
}

static int read_task_file(Call *call, Error *error) {
    int file = tasks_read_file(&call->request, argument(call, "task"), argument(call, "path"), error);
    return reply_file(call, file, TYPE_BYTES);
}

static int read_task_archive(Call *call, Error *error) {
    int tar = tasks_read_archive(&call->request, argument(call, "task"), error);
    return reply_file(call, tar, TYPE_TAR);
}

/* The host */

static int list_images(Call *call, Error *error) {
    Page page = page_of(call);

    return host_list_images(&call->request, &page, &call->reply.json, error);
}

static int get_storage(Call *call, Error *error) {
    return storage_get(&call->request, &call->reply.json, error);
}

static int get_health(Call *call, Error *error) {
    int r = host_check_health(&call->request, error);
    if (r < 0)
        return r;
    return description_return(json_pack("{s:s,s:s}", "status", "ok", "version", SBX_VERSION),
                              &call->reply.json, error);
}

static int get_contract(Call *call, Error *error) {
    return reply_set_text(&call->reply, contract_text, NULL, error);
}

static int get_metrics(Call *call, Error *error) {
    auto_free char *text = metrics_format(&call->request);
    if (!text)
        return error_oom(error);
    return reply_set_text(&call->reply, text, METRICS_CONTENT_TYPE, error);
}

/* Administration */

static int create_key(Call *call, Error *error) {
    return key_create(&call->request, call->body.json, &call->reply.json, error);
}

static int list_keys(Call *call, Error *error) {
    Page page = page_of(call);

    return key_list(&call->request, &page, &call->reply.json, error);
}

static int revoke_key(Call *call, Error *error) {
    bool stop = json_get_flag(call->route.arguments, "stop");

    return key_revoke(&call->request, argument(call, "key"), stop, &call->reply.json, error);
}

static int list_task_images(Call *call, Error *error) {
    json_t *ids = NULL;

    int r = task_images_list(&call->request, &ids, error);
    if (r < 0)
        return r;
    return description_return(json_pack("{s:o}", "images", ids), &call->reply.json, error);
}

static int look_up_names(Call *call, Error *error) {
    return lookups_answer(&call->request, json_object_get(call->body.json, "names"), &call->reply.json,
                          error);
}

static int list_accounts(Call *call, Error *error) {
    Page page = page_of(call);

    return storage_list(&call->request, &page, &call->reply.json, error);
}

static int list_workers(Call *call, Error *error) {
    Page page = page_of(call);

    return workers_list(&call->request, &page, &call->reply.json, error);
}

static int get_worker(Call *call, Error *error) {
    return workers_get(&call->request, argument(call, "worker"), &call->reply.json, error);
}

static int update_worker(Call *call, Error *error) {
    bool draining = json_get_flag(call->body.json, "draining");

    return workers_set_draining(&call->request, argument(call, "worker"), draining, &call->reply.json, error);
}

static int delete_worker(Call *call, Error *error) {
    auto_json json_t *worker = NULL;

    int r = workers_delete(&call->request, argument(call, "worker"), &worker, error);
    if (r < 0)
        return r;
    return reply_deleted(call, json_get_text(worker, "id", ""), error);
}

static const Handler handlers[] = {
    {"createSandbox", create_sandbox},
    {"listSandboxes", list_sandboxes},
    {"getSandbox", get_sandbox},
    {"getOrCreateSandbox", get_or_create_sandbox},
    {"findSandbox", find_sandbox},
    {"getUsage", get_usage},
    {"stopSandbox", stop_sandbox},
    {"extendSandbox", extend_sandbox},
    {"updateSandbox", update_sandbox},
    {"pauseSandbox", pause_sandbox},
    {"resumeSandbox", resume_sandbox},
    {"rollbackSandbox", roll_back_sandbox},
    {"forkSandbox", fork_sandbox},
    {"createExecution", create_execution},
    {"createEval", create_eval},
    {"listExecutions", list_executions},
    {"getExecution", get_execution},
    {"streamExecution", stream_execution},
    {"writeStdin", write_stdin},
    {"resizeExecution", resize_execution},
    {"cancelExecution", cancel_execution},
    {"signalExecution", signal_execution},
    {"createShellCall", create_shell_call},
    {"listShells", list_shells},
    {"closeShell", close_shell},
    {"listContexts", list_contexts},
    {"restartContext", restart_context},
    {"removeContext", remove_context},
    {"readFile", handle_read_file},
    {"writeFile", handle_upload, .begin_upload = begin_write_file},
    {"writeFiles", handle_write_files},
    {"statFile", handle_stat_file},
    {"listFiles", handle_list_files},
    {"makeDir", handle_make_dir},
    {"moveFile", handle_move_file},
    {"removeFile", handle_remove_file},
    {"searchFiles", handle_search_files},
    {"editFile", handle_edit_file},
    {"readArchive", handle_read_archive},
    {"writeArchive", handle_upload, .begin_upload = begin_write_archive},
    {"createWatcher", handle_create_watcher},
    {"readWatcher", handle_read_watcher},
    {"deleteWatcher", handle_delete_watcher},
    {"connectPort", port_websocket_serve},
    {"createPreview", create_preview},
    {"createLocalPreview", create_local_preview},
    {"listPreviews", list_previews},
    {"deletePreview", delete_preview},
    {"sendMcpMessage", handle_mcp_message, .speaks_mcp = true},
    {"endMcpSession", handle_mcp_end, .speaks_mcp = true},
    {"createSnapshot", create_snapshot},
    {"listSnapshots", list_snapshots},
    {"getSnapshot", get_snapshot},
    {"deleteSnapshot", delete_snapshot},
    {"createVolume", handle_create_volume},
    {"listVolumes", handle_list_volumes},
    {"getVolume", handle_get_volume},
    {"deleteVolume", handle_delete_volume},
    {"readVolumeFile", handle_read_file},
    {"writeVolumeFile", handle_volume_upload, .begin_upload = begin_write_file},
    {"statVolumeFile", handle_stat_volume_file},
    {"listVolumeFiles", handle_list_volume_files},
    {"removeVolumeFile", handle_remove_volume_file},
    {"readVolumeArchive", handle_read_archive},
    {"writeVolumeArchive", handle_volume_upload, .begin_upload = begin_write_archive},
    {"createTask", create_task, .takes_task_files = true},
    {"listTaskImages", list_task_images},
    {"listTasks", list_tasks},
    {"getTask", get_task},
    {"cancelTask", cancel_task},
    {"deleteTask", delete_task},
    {"readTaskFile", read_task_file},
    {"readTaskArchive", read_task_archive},
    {"listImages", list_images},
    {"buildImage", handle_build_image},
    {"getImage", handle_get_image},
    {"tagImage", handle_tag_image},
    {"warmImage", handle_warm_image},
    {"deleteImage", handle_delete_image},
    {"getStorage", get_storage},
    {"getHealth", get_health},
    {"getContract", get_contract},
    {"getMetrics", get_metrics},
    {"createKey", create_key},
    {"listKeys", list_keys},
    {"revokeKey", revoke_key},
    {"lookUpNames", look_up_names},
    {"listAccounts", list_accounts},
    {"listWorkers", list_workers},
    {"getWorker", get_worker},
    {"updateWorker", update_worker},
    {"deleteWorker", delete_worker},
};

const Handler *handler_find(const Operation *operation) {
    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if (str_equal(handlers[i].operation_id, operation->id))
            return &handlers[i];
    return NULL;
}

bool handlers_match_contract(void) {
    size_t count;
    const Operation *operations = contract_operations(&count);

    for (size_t i = 0; i < count; i++)
        if (!handler_find(&operations[i]))
            return false;
    return count == COUNT_OF(handlers);
}
