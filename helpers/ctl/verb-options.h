/* Parses the options and operands that follow a verb. */
#pragma once

#include "verb-table.h"

/* The options of `image build` for a Dockerfile. */
typedef struct BuildOptions {
    const char *file, *context, *target;
    char **arguments;
    char **secrets; /* Each names a file or a variable. */
    const char *authfile, *registry_ca;
    const char *cache;
    bool no_cache;
    bool quiet;
    const char *start_command, *ready_command, *ready_timeout;
} BuildOptions;

/* Only the parser changes this structure. An option that was not given is NULL, 0 or false. */
struct Options {
    char **operands;
    size_t operand_count;
    char **command; /* The command line for the guest. It points into argv. */
    bool json;
    bool help;

    /* The options that are also keys of a job file, such as --memory. */
    Settings settings;

    /* For starting a sandbox or a command: */
    const char *name;
    const char *workspace;
    char **environment;
    char **secrets; /* The variables of `environment` that were given with --secret. */
    bool reuse;
    bool tty;
    bool detach;
    bool no_stdin;
    bool interactive;
    const char *shell;
    bool wait_for_output;

    /* For kill: */
    const char *signal;
    const char *kill_whom;

    json_t *labels;         /* an object */
    json_t *removed_labels; /* an array of keys */
    const char *new_ttl;    /* --ttl of `update`, which may be 0 */

    /* The local folders that receive files: */
    const char *results;
    const char *figures;
    const char *context, *language;
    bool stream;

    /* For forks and snapshots: */
    uint64_t count, generations;
    bool pool;
    const char *key_file;
    bool copy_secrets;
    bool once;
    bool disks_only;
    bool paused;
    bool scratch;

    BuildOptions build;

    /* For a new volume: */
    const char *volume_folder, *volume_size;

    /* For prune: */
    const char *older_than;
    bool records;
    bool dry_run;

    /* For the verbs that call the API or the broker: */
    json_t *api_values; /* The text of each option that only the API interprets, by the option's name. */
    bool metrics;
    bool public_ports;
    bool for_e2b;
    bool may_build;
    bool is_public;
    bool no_wait;
    bool revoke;
    bool stop;
};

void options_done(Options *options);

void options_print_help(const Verb *verb);

/* If `word` is an option of the verb that takes a value, returns the help's name for that value, such as
 * "DIR". Otherwise returns NULL. */
const char *options_value_name(const Verb *verb, const char *word);
/* Calls `each` with "--NAME" for every option of the verb. */
void options_each(const Verb *verb, void (*each)(const char *word));
