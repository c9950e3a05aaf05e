#include "mcp-sandbox.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <sodium.h>

#include "client-launch.h"
#include "client-listen.h"
#include "client-reuse.h"
#include "client-rollback.h"
#include "client-wake.h"
#include "labels.h"
#include "mcp-checkpoints.h"
#include "mcp-keeper.h"
#include "mcp-ports.h"
#include "mcp-temporary.h"
#include "output-folder.h"
#include "shared-memory.h"
#include "start-sandbox.h"
#include "tool-list.h"
#include "verb-errors.h"

/* The official TypeScript client refuses a line of more than 10M, and base64 adds a third. */
#define IMAGE_BYTES_MAX (6 * MIB)
/* A sandbox with a name to keep has this label. Its value is a hash of the options that made it. */
#define OPTIONS_LABEL "mcp.options"
#define OPTIONS_HASH_LENGTH 16

/* What the calls, which are processes of their own, tell each other and the keeper. */
typedef struct SharedState {
    atomic_bool was_used;
    atomic_bool has_sandbox; /* A call has reached it, and the model has not been told of its end. */
    FirstRun first_run;      /* Tells it from a later sandbox of the same name. */
    ExposedPorts ports;
    /* The first sandbox may come from the pool. Its name then replaces this one, for the later ones too. */
    TemporaryName temporary_name;
    bool has_made_one;
} SharedState;

typedef struct LocalSandbox {
    ToolSandbox tools;
    /* The command line's, except that `settings` and `labels` are copies with the defaults added. */
    Options options;
    Settings host;
    const char *name;
    int making_lock; /* A call locks this file while it finds or makes the sandbox. */
    Connection connection;
    SharedState *shared;
    Keeper keeper;
} LocalSandbox;

static void local_sandbox_free(LocalSandbox **pointer) {
    LocalSandbox *local = TAKE(*pointer);

    if (!local)
        return;
    settings_done(&local->options.settings);
    json_decref(local->options.labels);
    settings_done(&local->host);
    connection_done(&local->connection);
    keeper_done(&local->keeper);
    fd_close(&local->making_lock);
    shared_memory_free(local->shared, sizeof *local->shared);
    free(local);
}

/* In a call's process */

/* A member's name is held, and known to the keeper, before the member is claimed. */
static int start_or_take_member(const LocalSandbox *local, Connection *connection, Error *error) {
    TemporaryName *name = &local->shared->temporary_name;
    TemporaryName prefix = temporary_name_prefix_of_members(name->text);

    connection->member_prefix = prefix.text;
    int r = launch_sandbox(&local->options, name->text, connection, error);
    connection->member_prefix = NULL;
    if (r < 0)
        return r;
    r = temporary_name_hold(local->keeper.name_lock, connection->name, error);
    if (r < 0)
        return r;
    memcpy(name->text, connection->name, sizeof name->text);
    local->shared->has_made_one = true;
    return claim_held_sandbox(&local->options, connection, error);
}

static int start(const char *name, Connection *connection, const void *userdata, Error *error) {
    const LocalSandbox *local = userdata;
    int r;

    if (local->keeper.name_lock >= 0 && !local->shared->has_made_one)
        r = start_or_take_member(local, connection, error);
    else
        r = start_held_sandbox(&local->options, name, connection, error);
    if (r >= 0)
        return 0;

    /* A guest that did not boot is a failure to start, and not the loss of a sandbox that the model had. */
    if (r == -ESHUTDOWN) {
        *error = client_explain(connection, r, error).why;
        r = -EREMOTE;
    }
    stop_started_sandbox(connection);
    return r;
}

static int set_default(Settings *settings, Key key, const char *text, Error *error) {
    if (settings->of[key].asked || !text)
        return 0;
    auto_free char *origin = text_format("--%s", key_option(key));
    if (!origin)
        return error_oom(error);
    return settings_set(settings, key, text, origin, error);
}

/* The options are the limits, so a sandbox that other options made must not pass for theirs. One that the
 * user made with another verb has no such label, and is taken as it is. */
static int check_made_by_same_options(LocalSandbox *local, Error *error) {
    const char *wanted = json_get_text(local->options.labels, OPTIONS_LABEL, "");
    auto_json json_t *status = NULL;

    int r = client_call(&local->connection, "status", NULL, CALL_TIMEOUT, &status, error);
    if (r < 0)
        return r;
    if (str_equal(json_get_text(json_object_get(status, "labels"), OPTIONS_LABEL, wanted), wanted))
        return 0;
    return verb_error(error, EEXIST, "name_in_use",
                      "the sandbox %1$s was made with other options; give sbxctl mcp those again, or another "
                      "--name, or remove the sandbox with sbxctl stop %1$s",
                      local->name);
}

static int take_over(LocalSandbox *local, Error *error) {
    Connection *connection = &local->connection;

    int r = connection->paused ? client_resume(connection, error) : 0;
    if (r < 0)
        return r;
    r = client_connect_awake(connection, error);
    if (r < 0)
        return r;
    return check_made_by_same_options(local, error);
}

static int find_or_make(LocalSandbox *local, Error *error) {
    Options *options = &local->options;
    auto_json json_t *machine = NULL;

    if (!options->settings.of[KEY_FROM].text) {
        const char *image = tool_sandbox_choose_image(&local->host, options->workspace != NULL);
        int r = set_default(&options->settings, KEY_IMAGE, image, error);
        if (r < 0)
            return r;
    }
    /* This comes first, because the process may be killed as soon as the sandbox exists. */
    if (local->keeper.is_temporary)
        local->shared->was_used = true;
    int existed = client_get_or_create(&local->connection, local->name, start, local, error);
    if (existed < 0)
        return existed;

    int r = existed ? take_over(local, error) : client_connect_awake(&local->connection, error);
    if (r < 0)
        return r;
    if (client_read_machine(local->name, &machine) < 0)
        return client_gone(error);
    local->shared->first_run = first_run_of(local->name, machine);
    if (!existed)
        exposed_ports_clear(&local->shared->ports);
    local->shared->was_used = true;
    local->shared->has_sandbox = true;
    return !existed;
}

static int connect_sandbox(void *userdata, Error *error) {
    LocalSandbox *local = userdata;

    if (local->shared->has_sandbox) {
        int r = client_name(&local->connection, local->name, error);
        if (r < 0)
            return r;
        return client_connect_same(&local->connection, &local->shared->first_run, error);
    }
    /* Without the lock, two first calls could each be given a member of the pool. */
    if (fcntl(local->making_lock, F_SETLKW, &(struct flock){.l_type = F_WRLCK}) < 0)
        return error_system(error, errno, "cannot wait for another call to start the sandbox");
    int r = find_or_make(local, error);
    (void)fcntl(local->making_lock, F_SETLK, &(struct flock){.l_type = F_UNLCK});
    return r;
}

static void forget_sandbox(void *userdata) {
    LocalSandbox *local = userdata;

    local->shared->has_sandbox = false;
}

static int expose(void *userdata, uint16_t port, char **ret_url, Error *error) {
    LocalSandbox *local = userdata;

    return exposed_ports_add(&local->shared->ports, local->name, port, local->keeper.lifeline[0], ret_url,
                             error);
}

static int list_checkpoints(void *userdata, json_t *list, Error *error) {
    const LocalSandbox *local = userdata;

    return local_checkpoints_list(local->name, list, error);
}

static int save_checkpoint(void *userdata, const char *name, Error *error) {
    LocalSandbox *local = userdata;

    return local_checkpoint_save(&local->connection, name, local->options.copy_secrets, error);
}

static int remove_checkpoint(void *userdata, const char *id, Error *error) {
    return client_remove_snapshot(id, error);
}

static int roll_back(void *userdata, const char *id, Error *error) {
    LocalSandbox *local = userdata;

    return client_rollback(&local->connection, &(Rollback){.snapshot = id}, NULL, error);
}

/* In the server */

/* Otherwise a client in a second project would get the first one's files, and --results would write them into
 * the second. */
static int add_workspace(const char *workspace, json_t *limits, Error *error) {
    if (!workspace)
        return 0;
    auto_free char *path = realpath(workspace, NULL);
    if (!path)
        return error_system(error, errno, "cannot find %s", workspace);
    if (json_object_set_new(limits, "workspace", json_bytes(path)) < 0)
        return error_oom(error);
    return 0;
}

static int label_with_options(Options *options, Error *error) {
    auto_json json_t *limits = settings_to_request(&options->settings, SCOPE_SHAPE);
    unsigned char hash[crypto_hash_sha256_BYTES];
    char label[sizeof OPTIONS_LABEL "=" + OPTIONS_HASH_LENGTH] = OPTIONS_LABEL "=";

    int r = add_workspace(options->workspace, limits, error);
    if (r < 0)
        return r;
    auto_free char *text = json_dumps(limits, JSON_COMPACT | JSON_SORT_KEYS);
    if (!text)
        return error_oom(error);
    crypto_hash_sha256(hash, (const unsigned char *)text, strlen(text));
    sodium_bin2hex(label + strlen(label), OPTIONS_HASH_LENGTH + 1, hash, OPTIONS_HASH_LENGTH / 2);
    return labels_set(&options->labels, label, error);
}

static int copy_options(const Options *given, Options *options, Error *error) {
    auto_json json_t *settings = settings_to_json(&given->settings);

    *options = *given;
    options->settings = (Settings){0};
    options->labels = json_copy(given->labels);
    if (!settings || settings_from_json(&options->settings, settings) < 0)
        return error_oom(error);
    if (given->labels && !options->labels)
        return error_oom(error);

    int r = set_default(&options->settings, KEY_ON_IDLE, "pause", error);
    if (r < 0)
        return r;
    return set_default(&options->settings, KEY_ON_TTL, "pause", error);
}

/* A mistake in sbx.conf is reported when the sandbox starts, where the model sees it. */
static int load_host_settings(Settings *host, Error *error) {
    if (settings_load_host(host, KEYS_SANDBOXES, &(Error){0}) >= 0)
        return 0;
    settings_done(host);
    return settings_init(host, error);
}

static int make_shared_state(LocalSandbox *local, Error *error) {
    local->shared = shared_memory_new(sizeof *local->shared);
    if (!local->shared)
        return error_oom(error);

    local->making_lock = memfd_create("making", MFD_CLOEXEC);
    if (local->making_lock < 0)
        return error_system(error, errno, "cannot make a file to lock");
    return 0;
}

static int choose_name(LocalSandbox *local, Error *error) {
    Options *options = &local->options;
    int r;

    if (options->name && temporary_name_is_reserved(options->name))
        return bad_usage(error, "--name %.64s: such names are for the sandboxes that are not kept",
                         options->name);
    if (options->name)
        r = label_with_options(options, error);
    else
        r = temporary_name_take(options->results != NULL, &local->shared->temporary_name,
                                &local->keeper.name_lock, error);
    if (r < 0)
        return r;
    local->name = options->name ?: local->shared->temporary_name.text;
    return client_name(&local->connection, local->name, error);
}

static int start_keeper(LocalSandbox *local, Error *error) {
    Keeper *keeper = &local->keeper;

    int r = output_folder_open("--results", local->options.results, &keeper->results, error);
    if (r < 0)
        return r;

    keeper->options = &local->options;
    keeper->sandbox = local->name;
    keeper->is_temporary = !local->options.name;
    keeper->first_run = &local->shared->first_run;
    keeper->was_used = &local->shared->was_used;
    return keeper_start(keeper, error);
}

static const char *describe_results(const Options *options) {
    if (options->results && options->settings.of[KEY_RESULTS_FROM].asked)
        return "When this session ends, the user gets the new and changed files of a folder that they chose.";
    if (options->results)
        return "When this session ends, the user gets the new and changed files of /workspace.";
    if (options->workspace)
        return "Your changes do not reach the user's folder, since sbxctl mcp was not given --results.";
    return NULL;
}

static ToolSandbox describe_for_tools(LocalSandbox *local) {
    const Setting *asked = &local->options.settings.of[KEY_TIMEOUT];
    usec_t timeout = asked->asked ? asked->number : local->host.of[KEY_TIMEOUT].number;
    usec_t most = asked->asked ? timeout : MAX(timeout, TOOL_TIMEOUT_MAX);

    return (ToolSandbox){
        .userdata = local,
        .connection = &local->connection,
        .timeout = timeout,
        .timeout_max = MIN(most, local->host.of[KEY_MAX_TIMEOUT].number),
        .image_bytes_max = IMAGE_BYTES_MAX,
        .connect = connect_sandbox,
        .forget = forget_sandbox,
        .expose = expose,
        .list_checkpoints = list_checkpoints,
        .save_checkpoint = save_checkpoint,
        .remove_checkpoint = remove_checkpoint,
        .roll_back = roll_back,
        .how_to_change_limits =
            "You cannot change the sandbox's limits. If the work needs that, ask the user to "
            "give the option to sbxctl mcp, in their client's settings.",
        .how_to_grant = "Only the user can grant a source, by giving sbxctl mcp the option --grant NAME.",
        .how_to_visit = "The URL works on the machine that runs sbx, until this session ends.",
        .about_workspace = local->options.workspace ? "/workspace has a copy of the user's folder." : NULL,
        .about_results = describe_results(&local->options),
    };
}

int mcp_local_open(const Options *options, McpToolbox *ret, Error *error) {
    int r = start_check_workspace(options, error);
    if (r < 0)
        return r;
    ON_EXIT(local_sandbox_free) LocalSandbox *local = malloc(sizeof *local);
    if (!local)
        return error_oom(error);
    *local = (LocalSandbox){.making_lock = -1, .connection = CONNECTION_NONE, .keeper = KEEPER_NONE};

    r = copy_options(options, &local->options, error);
    if (r < 0)
        return r;
    r = load_host_settings(&local->host, error);
    if (r < 0)
        return r;
    r = make_shared_state(local, error);
    if (r < 0)
        return r;
    r = choose_name(local, error);
    if (r < 0)
        return r;
    r = start_keeper(local, error);
    if (r < 0)
        return r;

    local->tools = describe_for_tools(local);
    r = tool_list_open(&local->tools, ret, error);
    if (r < 0)
        return r;
    local = NULL;
    return 0;
}

int mcp_local_close(McpToolbox *toolbox, Error *error) {
    const ToolSandbox *tools = TAKE(toolbox->userdata);
    ON_EXIT(local_sandbox_free) LocalSandbox *local = tools->userdata;

    json_decref(TAKE(toolbox->tools));
    client_set_interrupt(-1);
    return keeper_finish(&local->keeper, error);
}
