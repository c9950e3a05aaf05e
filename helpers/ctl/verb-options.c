/* The table of sbxctl's options: which verbs take each, what it sets, and its line of help. */
#include "verb-options.h"

#include "environment.h"
#include "labels.h"
#include "option-row.h"
#include "value.h"
#include "verb-errors.h"

/* "--NAME", returned by value. */
typedef struct LongOption {
    char text[32];
} LongOption;

const char *option_name(const Option *option) {
    if (option->name)
        return option->name;
    return key_option(option->key);
}

static LongOption long_option(const Option *option) {
    LongOption word;

    snprintf(word.text, sizeof word.text, "--%s", option_name(option));
    return word;
}

static int set_text(Options *options, const Option *option, const char *value, Error *error) {
    const char **text = (const char **)((char *)options + option->member);
    *text = value;
    return 0;
}

static int set_flag(Options *options, const Option *option, const char *value, Error *error) {
    bool *flag = (bool *)((char *)options + option->member);
    *flag = true;
    return 0;
}

static int set_setting(Options *options, const Option *option, const char *value, Error *error) {
    return settings_set(&options->settings, option->key, value ?: "yes", long_option(option).text, error);
}

static int set_identical(Options *options, const Option *option, const char *value, Error *error) {
    return settings_set(&options->settings, KEY_REWRITE, "names", long_option(option).text, error);
}

static int parse_clone_count(const Option *option, const char *value, uint64_t *ret, Error *error) {
    int r = parse_count(value, ret, error);
    if (r < 0 || *ret < 1 || *ret > FORK_COUNT_MAX)
        return bad_usage(error, "%s %.64s: write a number from 1 to %d", long_option(option).text, value,
                         FORK_COUNT_MAX);
    return 0;
}

static int set_count(Options *options, const Option *option, const char *value, Error *error) {
    return parse_clone_count(option, value, &options->count, error);
}

static int set_generations(Options *options, const Option *option, const char *value, Error *error) {
    return parse_clone_count(option, value, &options->generations, error);
}

/* `value` is KEY=VALUE, or the name of one of the caller's own variables. */
static int add_variable(char ***list, const Option *option, const char *value, Error *error) {
    auto_free char *from_caller = NULL;

    if (!strchr(value, '=')) {
        const char *own = getenv(value);
        if (!own)
            return bad_usage(error, "%s %.64s: you have no such variable; export it, or write KEY=VALUE",
                             long_option(option).text, value);
        from_caller = text_format("%s=%s", value, own);
        if (!from_caller)
            return error_oom(error);
    }

    int r = environment_set(list, from_caller ?: value, error);
    if (r < 0)
        return error_prefix(error, r, "%s", long_option(option).text);
    return 0;
}

static int set_env(Options *options, const Option *option, const char *value, Error *error) {
    return add_variable(&options->environment, option, value, error);
}

static int set_secret(Options *options, const Option *option, const char *value, Error *error) {
    int r = add_variable(&options->environment, option, value, error);
    if (r < 0)
        return r;
    return add_variable(&options->secrets, option, value, error);
}

static int set_build_argument(Options *options, const Option *option, const char *value, Error *error) {
    return add_variable(&options->build.arguments, option, value, error);
}

static int set_build_secret(Options *options, const Option *option, const char *value, Error *error) {
    if (strv_add(&options->build.secrets, value) < 0)
        return error_oom(error);
    return 0;
}

static int set_env_file(Options *options, const Option *option, const char *value, Error *error) {
    return environment_read_file(&options->environment, value, error);
}

static int set_label(Options *options, const Option *option, const char *value, Error *error) {
    int r = labels_set(&options->labels, value, error);
    if (r < 0)
        return error_prefix(error, r, "--label %.64s", value);
    return 0;
}

static int set_removed_label(Options *options, const Option *option, const char *value, Error *error) {
    if (!options->removed_labels)
        options->removed_labels = json_array();
    if (json_array_append_new(options->removed_labels, json_lossy(value, strlen(value))) < 0)
        return error_oom(error);
    return 0;
}

static int set_api_value(Options *options, const Option *option, const char *value, Error *error) {
    if (!options->api_values)
        options->api_values = json_object();
    json_t *text = json_lossy(value, strlen(value));
    if (json_object_set_new(options->api_values, option->name, text) < 0)
        return error_oom(error);
    return 0;
}

#define SETTING(key_) .set = set_setting, .key = (key_)
#define TEXT(name_, member_) .name = (name_), .set = set_text, .member = offsetof(Options, member_)
#define FLAG(name_, member_) .name = (name_), .set = set_flag, .member = offsetof(Options, member_)
#define API_VALUE(name_) .name = (name_), .set = set_api_value
#define CUSTOM(name_, set_) .name = (name_), .set = (set_)
#define HELP(value_name_, help_) .value_name = (value_name_), .help = (help_)

#define SANDBOX_OR_TASK (OPTIONS_SANDBOX | OPTIONS_TASK)

/* The help lists a verb's options in this order. */
static const Option all_options[] = {
    {OPTIONS_SANDBOX, TEXT("name", name), HELP("NAME", "The sandbox's name (default: a random one)")},
    {OPTIONS_REUSE, FLAG("reuse", reuse),
     HELP(NULL, "If you have a sandbox of that name, use it and start none")},
    {OPTIONS_SANDBOX | OPTIONS_IMAGE, SETTING(KEY_IMAGE), HELP("NAME", "The image (default: python)")},
    {SANDBOX_OR_TASK, SETTING(KEY_FROM), HELP("SNAPSHOT", "Start as a clone of a snapshot")},
    {OPTIONS_SANDBOX, SETTING(KEY_COLD), HELP(NULL, "Boot the guest instead of restoring a template")},
    {OPTIONS_CLONE_COUNT, CUSTOM("count", set_count),
     HELP("N", "The number of clones (default: 1 for fork, 50 for audit-clones)")},
    {OPTIONS_AUDIT, CUSTOM("generations", set_generations),
     HELP("N", "Take the forks from a chain of this many saves (default: 1)")},
    {OPTIONS_AUDIT, FLAG("pool", pool), HELP(NULL, "Take the rewritten clones from the pool")},
    {OPTIONS_SANDBOX | OPTIONS_IDENTICAL, CUSTOM("identical", set_identical),
     HELP(NULL, "Leave a clone's random state as it was saved")},
    {OPTIONS_COPY_SECRETS, FLAG("copy-secrets", copy_secrets),
     HELP(NULL, "Copy the guest's memory even if it was given a secret")},
    {OPTIONS_DISKS_ONLY, FLAG("disks-only", disks_only),
     HELP(NULL, "Save the files and not the processes; it then boots, with any VMM")},
    {OPTIONS_ONCE, FLAG("once", once), HELP(NULL, "Let only one sandbox start from the snapshot")},
    {OPTIONS_KEY_FILE, TEXT("key-file", key_file),
     HELP("FILE", "The file with the passphrase; export creates it if it is missing")},
    {OPTIONS_EXTRACT, FLAG("paused", paused), HELP(NULL, "NAME is a paused sandbox, not a snapshot")},
    {OPTIONS_EXTRACT, FLAG("scratch", scratch),
     HELP(NULL, "Copy what was written outside /workspace instead")},
    {OPTIONS_REVOKE, FLAG("revoke", revoke), HELP(NULL, "Refuse all earlier tokens at once")},
    {OPTIONS_STOP, FLAG("stop", stop), HELP(NULL, "Also end the sandboxes and tasks that the key started")},
    {OPTIONS_PRUNE, FLAG("dry-run", dry_run), HELP(NULL, "Say what would be removed, and remove nothing")},
    {OPTIONS_PRUNE, FLAG("records", records), HELP(NULL, "Also remove the records and output of ended runs")},
    {OPTIONS_PRUNE, TEXT("older-than", older_than),
     HELP("TIME", "Keep the templates and records that are newer (default: 1h)")},
    {OPTIONS_BUILD, TEXT("file", build.file), .letter = 'f',
     HELP("FILE", "The Dockerfile, or - for standard input (default: the context's)")},
    {OPTIONS_BUILD, TEXT("context", build.context),
     HELP("DIR", "The files that COPY may use (default: none)")},
    {OPTIONS_BUILD, CUSTOM("build-arg", set_build_argument),
     HELP("KEY[=VALUE]", "Set an ARG, or pass on one of your variables")},
    {OPTIONS_BUILD, TEXT("target", build.target), HELP("STAGE", "Build this stage (default: the last)")},
    {OPTIONS_BUILD, CUSTOM("secret", set_build_secret),
     HELP("id=ID,src=FILE", "A secret for RUN --mount=type=secret; env=KEY takes a variable")},
    {OPTIONS_BUILD, TEXT("authfile", build.authfile), HELP("FILE", "Logins for registries")},
    {OPTIONS_BUILD, TEXT("registry-ca", build.registry_ca),
     HELP("FILE", "Also trust these authorities for a registry's certificate")},
    {OPTIONS_BUILD, TEXT("cache", build.cache), HELP("NAME", "Use this cache (default: the image's name)")},
    {OPTIONS_BUILD, FLAG("no-cache", build.no_cache),
     HELP(NULL, "Run every step and pull every image again")},
    {OPTIONS_BUILD, TEXT("start-command", build.start_command),
     HELP("TEXT", "A shell command that is already running when a sandbox begins")},
    {OPTIONS_BUILD, TEXT("ready-command", build.ready_command),
     HELP("TEXT", "A shell command that succeeds once the start command is ready")},
    {OPTIONS_BUILD, TEXT("ready-timeout", build.ready_timeout),
     HELP("TIME", "How long to wait for --ready-command (default: 2min)")},
    {OPTIONS_BUILD, FLAG("quiet", build.quiet), .letter = 'q',
     HELP(NULL, "Show only the output of a failed step")},
    {OPTIONS_BUILD, SETTING(KEY_IMAGE), HELP("NAME", "The builder's image (default: builder)")},
    {OPTIONS_BUILD, SETTING(KEY_DISK), HELP("SIZE", "The size of each of the builder's disks (default: 8G)")},
    {OPTIONS_BUILD, SETTING(KEY_TIMEOUT), HELP("TIME", "How long the steps may take together (default: 1h)")},
    {OPTIONS_EVAL, TEXT("context", context),
     HELP("CONTEXT", "Run in this context, which has its own variables and folder")},
    {OPTIONS_EVAL, TEXT("language", language), HELP("LANGUAGE", "The code's language (default: python)")},
    {OPTIONS_EVAL, FLAG("stream", stream), HELP(NULL, "With --json, also print each output as it is made")},
    {OPTIONS_EVAL, TEXT("figures", figures),
     HELP("DIR", "Write the figures that the code drew to DIR, as PNG")},
    {SANDBOX_OR_TASK | OPTIONS_BUILD, SETTING(KEY_VCPUS),
     HELP("N", "The number of CPUs, which may be a fraction (default: 1)")},
    {SANDBOX_OR_TASK | OPTIONS_BUILD, SETTING(KEY_MEMORY),
     HELP("SIZE", "The guest's RAM (default: the image's, or 256M)")},
    {SANDBOX_OR_TASK, SETTING(KEY_DISK),
     HELP("SIZE", "The size of the scratch disk and of the workspace (default: 1G each)")},
    {OPTIONS_SANDBOX, SETTING(KEY_DISK_BANDWIDTH),
     HELP("SIZE", "Bytes a second for each disk (default: 256M)")},
    {OPTIONS_SANDBOX, SETTING(KEY_DISK_IOPS),
     HELP("N", "Operations a second for each disk (default: 65536)")},
    {SANDBOX_OR_TASK | OPTIONS_BUILD, SETTING(KEY_NETWORK),
     HELP("none|public", "No network device, or the public internet (default: none)")},
    {SANDBOX_OR_TASK | OPTIONS_RIGHTS | OPTIONS_BUILD, SETTING(KEY_ALLOW),
     HELP("HOST[:PORT]", "Allow only these host names, ranges or presets, such as @pypi")},
    {OPTIONS_UPDATE, SETTING(KEY_NETWORK), HELP("none|public", "Reach nothing, or the public internet")},
    {OPTIONS_UPDATE, SETTING(KEY_ALLOW),
     HELP("HOST[:PORT]", "Reach only these, in place of the present list")},
    {SANDBOX_OR_TASK | OPTIONS_BUILD, SETTING(KEY_DENY),
     HELP("HOST[:PORT]", "Never reach these, whatever is allowed")},
    {OPTIONS_UPDATE, SETTING(KEY_DENY), HELP("HOST[:PORT]", "Replace the deny list; @none empties it")},
    {OPTIONS_UPDATE, TEXT("ttl", new_ttl), HELP("TIME", "Let the time to live run out this long from now")},
    {OPTIONS_UPDATE, SETTING(KEY_IDLE), HELP("TIME", "How long the sandbox may go with no command")},
    {SANDBOX_OR_TASK | OPTIONS_LABEL, CUSTOM("label", set_label),
     HELP("KEY=VALUE", "A label to set, or for list one that a sandbox must have")},
    {OPTIONS_UPDATE, CUSTOM("remove-label", set_removed_label), HELP("KEY", "Remove a label")},
    {OPTIONS_SANDBOX | OPTIONS_BUILD, SETTING(KEY_NETWORK_BANDWIDTH),
     HELP("RATE", "Bits a second in each direction (default: 100M)")},
    {SANDBOX_OR_TASK | OPTIONS_RIGHTS, SETTING(KEY_GRANT),
     HELP("SOURCE", "Allow the use of a data source, through the broker")},
    {OPTIONS_SANDBOX, SETTING(KEY_PUBLISH), .letter = 'p',
     HELP("HOST:GUEST", "Lead a port of the host's loopback, or ADDRESS:HOST, into the guest")},
    {OPTIONS_SANDBOX, SETTING(KEY_TTL), HELP("TIME", "End the sandbox after this long (default: 15min)")},
    {OPTIONS_SANDBOX, SETTING(KEY_IDLE),
     HELP("TIME", "End the sandbox after this long with no command (default: 2min)")},
    {OPTIONS_SANDBOX, SETTING(KEY_ON_TTL),
     HELP("stop|pause|pause-disks", "What happens when --ttl runs out (default: stop)")},
    {OPTIONS_SANDBOX, SETTING(KEY_ON_IDLE),
     HELP("stop|pause|pause-disks", "What happens when --idle runs out (default: stop)")},
    {OPTIONS_SANDBOX, SETTING(KEY_WAKE),
     HELP("auto|manual", "With auto (default), using a sandbox that has paused itself wakes it")},
    {OPTIONS_SANDBOX, SETTING(KEY_SLEEP_TTL),
     HELP("TIME", "Remove a sandbox this long after it has paused itself (default: 7d)")},
    {SANDBOX_OR_TASK, TEXT("workspace", workspace),
     HELP("DIR", "Give the guest a copy of DIR as /workspace")},
    {SANDBOX_OR_TASK, SETTING(KEY_VOLUME), .letter = 'v',
     HELP("NAME:PATH[:ro]", "Mount one of your volumes in the guest")},
    {OPTIONS_NEW_VOLUME, TEXT("from", volume_folder), HELP("DIR", "Start with a copy of what is in DIR")},
    {OPTIONS_NEW_VOLUME, TEXT("size", volume_size),
     HELP("SIZE", "The volume's size (default: 1G, or more if DIR needs it)")},
    {OPTIONS_RESULTS, TEXT("results", results),
     HELP("DIR", "Copy the new and changed files of /workspace to DIR")},
    {OPTIONS_RESULTS_CHOICE | OPTIONS_TASK, SETTING(KEY_RESULTS_FROM),
     HELP("PATH", "Take the results from this folder of the guest")},
    {OPTIONS_RESULTS_CHOICE | OPTIONS_TASK, SETTING(KEY_RESULTS_DELETIONS),
     HELP("MODE", "What the job deleted: ignore (default), report, or apply to DIR")},
    {OPTIONS_PROCESS, SETTING(KEY_TIMEOUT), HELP("TIME", "Kill a command after this long (default: 5min)")},
    {OPTIONS_USER, SETTING(KEY_USER), HELP("USER", "The user in the guest (default: user)")},
    {OPTIONS_PROCESS, SETTING(KEY_WORKING_DIRECTORY),
     HELP("DIR", "The working directory (default: the image's, or /workspace)")},
    {OPTIONS_PROCESS, CUSTOM("env", set_env), .letter = 'e',
     HELP("KEY[=VALUE]", "Set a variable, or pass on one of yours")},
    {OPTIONS_PROCESS, CUSTOM("env-file", set_env_file), HELP("FILE", "Set the variables in FILE")},
    {OPTIONS_PROCESS, CUSTOM("secret", set_secret),
     HELP("KEY[=VALUE]", "Like --env, and refuse to clone the guest afterwards")},
    {OPTIONS_TTY, FLAG("tty", tty), .letter = 't', HELP(NULL, "Give the command a terminal")},
    {OPTIONS_TTY, FLAG("no-stdin", no_stdin), .letter = 'n',
     HELP(NULL, "Leave standard input alone, and give the command none")},
    {OPTIONS_TTY, FLAG("interactive", interactive), .letter = 'i',
     HELP(NULL, "Pass standard input on, which is the default")},
    {OPTIONS_EXEC, TEXT("shell", shell),
     HELP("SHELL", "Run the text in this bash, which keeps its state between calls")},
    {OPTIONS_EXEC, FLAG("wait-for-output", wait_for_output),
     HELP(NULL, "End only once background processes have closed the output")},
    {OPTIONS_SIGNAL, TEXT("signal", signal), .letter = 's',
     HELP("SIGNAL", "The signal's name or number (default: TERM)")},
    {OPTIONS_SIGNAL, TEXT("kill-whom", kill_whom),
     HELP("all|main", "All of the execution's processes, or its first alone (default: all)")},
    {OPTIONS_DETACH, FLAG("detach", detach), .letter = 'd',
     HELP(NULL, "Print the execution's id, and do not wait for it")},
    {OPTIONS_TASK, API_VALUE("architecture"),
     HELP("NAME", "Run only on an amd64 host, or only on an arm64 one")},
    {OPTIONS_TASK, API_VALUE("priority"),
     HELP("N", "From -100 to 100; among your tasks, the highest starts first (default: 0)")},
    {OPTIONS_TASK, API_VALUE("max-attempts"),
     HELP("N", "How many times to try the task if its VM or host is lost (default: 3)")},
    {OPTIONS_STATE, API_VALUE("state"), HELP("queued|running|finished", "List only the tasks in this state")},
    {OPTIONS_RIGHTS, API_VALUE("tenant"),
     HELP("NAME", "Share sandboxes and tasks with that tenant's other keys")},
    {OPTIONS_RIGHTS, API_VALUE("max-vcpus"), HELP("N", "The most CPUs for a sandbox (default: 4)")},
    {OPTIONS_RIGHTS, API_VALUE("max-memory"), HELP("SIZE", "The most RAM for a sandbox (default: 4G)")},
    {OPTIONS_RIGHTS, API_VALUE("max-disk"), HELP("SIZE", "The largest disks for a sandbox (default: 16G)")},
    {OPTIONS_RIGHTS, API_VALUE("max-timeout"),
     HELP("TIME", "The longest timeout for a command (default: 1h)")},
    {OPTIONS_RIGHTS, API_VALUE("max-ttl"), HELP("TIME", "The longest life of a sandbox (default: 1d)")},
    {OPTIONS_RIGHTS, API_VALUE("max-sandboxes"),
     HELP("N", "The most sandboxes, running or paused (default: 32)")},
    {OPTIONS_RIGHTS, API_VALUE("max-snapshots"), HELP("N", "The most snapshots (default: 32)")},
    {OPTIONS_RIGHTS, API_VALUE("max-storage"),
     HELP("SIZE", "The most that the tenant may store (default: the host's)")},
    {OPTIONS_RIGHTS, API_VALUE("max-tasks"), HELP("N", "The most tasks, queued or running (default: 10000)")},
    {OPTIONS_RIGHTS, API_VALUE("max-rate"), HELP("N", "The most requests in a second (default: 200)")},
    {OPTIONS_RIGHTS, SETTING(KEY_MAX_PUBLISH),
     HELP("PORTS", "The host's ports that it may publish, such as 9000-9099 (default: none)")},
    {OPTIONS_RIGHTS, FLAG("metrics", metrics), HELP(NULL, "Let the key read /metrics")},
    {OPTIONS_RIGHTS, FLAG("public-ports", public_ports),
     HELP(NULL, "Let the key make previews that need no token")},
    {OPTIONS_RIGHTS, FLAG("build", may_build),
     HELP(NULL, "Let the key build, tag and remove its tenant's images")},
    {OPTIONS_RIGHTS, FLAG("e2b", for_e2b), HELP(NULL, "Give the key the form that E2B's SDKs expect")},
    {OPTIONS_PREVIEW, API_VALUE("lifetime"), HELP("TIME", "How long the URL works (default: 1d)")},
    {OPTIONS_PREVIEW, FLAG("public", is_public), HELP(NULL, "Let anybody in without a token; only root may")},
    {OPTIONS_NO_WAIT, FLAG("no-wait", no_wait), HELP(NULL, "Return without waiting for tasks to end")},
    {OPTIONS_OF_EVERY_VERB, FLAG("json", json), HELP(NULL, "Print JSON")},
    {OPTIONS_OF_EVERY_VERB, FLAG("help", help), .letter = 'h', HELP(NULL, "Print this help")},
};

bool verb_takes(const Verb *verb, const Option *option) {
    if (option->groups == OPTIONS_OF_EVERY_VERB)
        return true;
    return (option->groups & verb->options) != 0;
}

bool looks_like_option(const char *word) {
    return word[0] == '-' && word[1] != '\0';
}

/* The first `length` characters of `word` are "-L" or "--NAME". */
static bool option_matches(const Option *option, const char *word, size_t length) {
    if (word[1] != '-')
        return length == 2 && word[1] == option->letter;

    LongOption wanted = long_option(option);
    if (strlen(wanted.text) != length)
        return false;
    return memcmp(word, wanted.text, length) == 0;
}

const Option *find_option(const Verb *verb, const char *word, size_t length) {
    const Option *found = NULL;

    for (size_t i = 0; i < COUNT_OF(all_options); i++) {
        if (!option_matches(&all_options[i], word, length))
            continue;
        if (!found || verb_takes(verb, &all_options[i]))
            found = &all_options[i];
    }
    return found;
}

void options_done(Options *options) {
    strv_clear(&options->operands);
    settings_done(&options->settings);
    strv_clear(&options->environment);
    strv_clear(&options->secrets);
    strv_clear(&options->build.arguments);
    strv_clear(&options->build.secrets);
    json_decref(options->api_values);
    json_decref(options->labels);
    json_decref(options->removed_labels);
}

const char *options_value_name(const Verb *verb, const char *word) {
    if (!looks_like_option(word))
        return NULL;
    const Option *option = find_option(verb, word, strlen(word));
    if (!option || !verb_takes(verb, option))
        return NULL;
    return option->value_name;
}

void options_each(const Verb *verb, void (*each)(const char *word)) {
    for (size_t i = 0; i < COUNT_OF(all_options); i++)
        if (verb_takes(verb, &all_options[i]))
            each(long_option(&all_options[i]).text);
}

static void print_option(const Option *option) {
    char letter[] = "    ";
    char syntax[64];

    if (option->letter)
        snprintf(letter, sizeof letter, "-%c, ", option->letter);
    snprintf(syntax, sizeof syntax, "%s%s %s", letter, long_option(option).text, option->value_name ?: "");
    printf("  %-29s %s\n", syntax, option->help);
}

void options_print_help(const Verb *verb) {
    printf("Usage: sbxctl %s %s\n\n%s.\n\n", verb->name, verb->usage, verb->summary);
    for (size_t i = 0; i < COUNT_OF(all_options); i++)
        if (verb_takes(verb, &all_options[i]))
            print_option(&all_options[i]);
    printf("\nExample:\n  %s\n\nSee sbxctl(1).\n", verb->example);
}
