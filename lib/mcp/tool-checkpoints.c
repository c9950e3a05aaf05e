/* The tools `checkpoint` and `restore`.
 *
 * A model's name for a checkpoint is only ever looked up among those of its own sandbox. A restore is always
 * a rollback, which takes nothing but the guest from the snapshot. So neither can change a right or a limit.
 */
#include "tool-checkpoints.h"

#include "client-launch.h"
#include "tool-call.h"

#define CHECKPOINTS_MAX 16
#define NAME_DEFAULT "default"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

typedef struct NameList {
    char text[CHECKPOINTS_MAX * (CHECKPOINT_NAME_LENGTH_MAX + 2) + 1];
} NameList;

static NameList list_names(const json_t *checkpoints) {
    NameList list = {""};

    for (size_t i = 0; i < json_array_size(checkpoints); i++) {
        size_t used = strlen(list.text);
        snprintf(list.text + used, sizeof list.text - used, "%s%s", i > 0 ? ", " : "",
                 json_get_text(json_array_get(checkpoints, i), "name", ""));
    }
    return list;
}

static bool has_name(const json_t *checkpoint, const char *name) {
    return str_equal(json_get_text(checkpoint, "name", ""), name);
}

/* A NULL name fits every checkpoint. */
static const json_t *find_newest(const json_t *checkpoints, const char *name) {
    for (size_t i = json_array_size(checkpoints); i > 0; i--) {
        const json_t *checkpoint = json_array_get(checkpoints, i - 1);
        if (!name || has_name(checkpoint, name))
            return checkpoint;
    }
    return NULL;
}

static int check_name(const char *name, const json_t *checkpoints, Error *error) {
    size_t length = strlen(name);

    if (length == 0 || length > CHECKPOINT_NAME_LENGTH_MAX || strspn(name, NAME_CHARACTERS) < length)
        return tool_refuse(error, "name must have 1 to %d letters, digits, '_' or '-'",
                           CHECKPOINT_NAME_LENGTH_MAX);
    if (json_array_size(checkpoints) >= CHECKPOINTS_MAX && !find_newest(checkpoints, name))
        return tool_refuse(error, "you have the limit of %d checkpoints; replace one by using its name: %s",
                           CHECKPOINTS_MAX, list_names(checkpoints).text);
    return 0;
}

/* One that cannot be removed is hidden by the new one, and goes with the others in the end. */
static void remove_replaced(const ToolSandbox *sandbox, const json_t *earlier, const char *name) {
    const json_t *checkpoint;
    size_t i;

    json_array_foreach (earlier, i, checkpoint)
        if (has_name(checkpoint, name))
            (void)sandbox->remove_checkpoint(sandbox->userdata, json_get_text(checkpoint, "id", ""),
                                             &(Error){0});
}

static int make_checkpoint(ToolCall *call, Error *error) {
    const char *name = json_get_text(call->arguments, "name", NAME_DEFAULT);
    const ToolSandbox *sandbox = call->sandbox;
    auto_json json_t *earlier = json_array();

    int r = sandbox->list_checkpoints(sandbox->userdata, earlier, error);
    if (r < 0)
        return r;
    r = check_name(name, earlier, error);
    if (r < 0)
        return r;
    r = tool_connect(call, error);
    if (r < 0)
        return r;

    mcp_call_progress(call->request, "Saving the sandbox");
    r = sandbox->save_checkpoint(sandbox->userdata, name, error);
    if (r < 0)
        return r;
    remove_replaced(sandbox, earlier, name);
    return tool_set_result(call, json_sprintf("Saved the checkpoint %s.", name),
                           json_pack("{s:s}", "name", name), error);
}

const Tool tool_checkpoint = {
    .name = "checkpoint",
    .description = "Save the sandbox's files, processes and variables. Use it before a risky step, so that "
                   "restore can undo it.",
    .arguments = {{"name", MEMBER_TEXT, "Replaces a checkpoint of the same name"}},
    .results = {{"name", MEMBER_TEXT, .is_required = true}},
    .traits = TOOL_DESTROYS,
    .run = make_checkpoint,
};

/* A checkpoint outlives a sandbox that has died. It is then restored into a new one. */
static int connect_or_replace(const ToolSandbox *sandbox, Error *error) {
    int r = sandbox->connect(sandbox->userdata, error);
    if (r != -ESHUTDOWN)
        return r;

    Outcome outcome = client_explain(sandbox->connection, r, error);
    *error = (Error){0};
    if (str_equal(outcome.why.reason, "paused"))
        return client_gone(error);
    sandbox->forget(sandbox->userdata);
    return sandbox->connect(sandbox->userdata, error);
}

static int restore_checkpoint(ToolCall *call, Error *error) {
    const ToolSandbox *sandbox = call->sandbox;
    auto_json json_t *checkpoints = json_array();

    int r = sandbox->list_checkpoints(sandbox->userdata, checkpoints, error);
    if (r < 0)
        return r;
    const json_t *checkpoint = find_newest(checkpoints, json_get_text(call->arguments, "name", NULL));
    if (json_array_size(checkpoints) == 0)
        return tool_refuse(error, "there is no checkpoint to go back to; the tool checkpoint makes one");
    if (!checkpoint)
        return tool_refuse(error, "no checkpoint has that name; you have %s", list_names(checkpoints).text);
    r = connect_or_replace(sandbox, error);
    if (r < 0)
        return r;

    mcp_call_progress(call->request, "Restoring the sandbox");
    /* A rollback that is given up half way would leave the sandbox paused. */
    client_set_interrupt(-1);
    r = sandbox->roll_back(sandbox->userdata, json_get_text(checkpoint, "id", ""), error);
    if (r < 0)
        return r;

    const char *name = json_get_text(checkpoint, "name", "");
    return tool_set_result(call, json_sprintf("Restored the checkpoint %s.", name),
                           json_pack("{s:s}", "name", name), error);
}

const Tool tool_restore = {
    .name = "restore",
    .description =
        "Undo everything in the sandbox since a checkpoint. What was done outside it, such as in a "
        "database, stays. The checkpoint can be used again.",
    .arguments = {{"name", MEMBER_TEXT, "Default: the newest"}},
    .results = {{"name", MEMBER_TEXT, .is_required = true}},
    .traits = TOOL_DESTROYS | TOOL_IS_IDEMPOTENT,
    .run = restore_checkpoint,
};
