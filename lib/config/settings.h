/* Every key of sbx.conf and of a job file, and the command-line option that goes with it.
 *
 * key-table.c describes the keys, settings-parse.c checks values, settings-load.c reads files and requests,
 * and settings.c passes the result between programs. Only the first and the last run as root. */
#pragma once

#include "json.h"

typedef enum Key {
    KEY_IMAGE,
    KEY_VCPUS,
    KEY_MEMORY,
    KEY_DISK,
    KEY_DISK_BANDWIDTH,
    KEY_DISK_IOPS,
    KEY_NETWORK,
    KEY_ALLOW,
    KEY_DENY,
    KEY_NETWORK_BANDWIDTH,
    KEY_GRANT,
    KEY_PUBLISH,
    KEY_VOLUME,
    KEY_FROM,
    KEY_COLD,
    KEY_REWRITE,
    KEY_TIMEOUT,
    KEY_TTL,
    KEY_IDLE,
    KEY_ON_TTL,
    KEY_ON_IDLE,
    KEY_WAKE,
    KEY_SLEEP_TTL,
    KEY_USER,
    KEY_WORKING_DIRECTORY,
    KEY_ENVIRONMENT,
    KEY_ENVIRONMENT_FILE,
    KEY_SECRET,
    KEY_LABEL,
    KEY_EXEC,
    KEY_WORKSPACE,
    KEY_RESULTS,
    KEY_RESULTS_FROM,
    KEY_RESULTS_DELETIONS,
    KEY_ON_CALENDAR,

    KEY_VMM,
    KEY_EMULATE,
    KEY_REQUIRE_LIMITS,
    KEY_UID_RANGE,
    KEY_BOOT_TIMEOUT,
    KEY_AGENT_TIMEOUT,
    KEY_MAX_VCPUS,
    KEY_MAX_MEMORY,
    KEY_MAX_DISK,
    KEY_MAX_DISK_BANDWIDTH,
    KEY_MAX_DISK_IOPS,
    KEY_MAX_TIMEOUT,
    KEY_MAX_TTL,
    KEY_MAX_SLEEP_TTL,
    KEY_MAX_PAUSE_DELAY,
    KEY_MAX_SANDBOXES,
    KEY_MAX_SANDBOXES_PER_USER,
    KEY_MEMORY_OVERCOMMIT,
    KEY_DISK_OVERCOMMIT,
    KEY_KEEP_FREE,
    KEY_RUNS_MAX_USE,
    KEY_TEMPLATES_MAX_USE,
    KEY_MAX_FORKS,
    KEY_MAX_SNAPSHOTS_PER_USER,
    KEY_MAX_STORAGE_PER_USER,
    KEY_MAX_STORAGE_PER_TENANT,
    KEY_POOL,
    KEY_POOL_IDLE,
    KEY_POOL_MAX_MEMBERS,
    KEY_POOL_MAX_MEMORY,
    KEY_ADDRESS_POOL,
    KEY_BLOCK,
    KEY_UNBLOCK,
    KEY_MAX_ALLOW,
    KEY_MAX_PUBLISH,
    KEY_MAX_NETWORK_BANDWIDTH,
    KEY_MAX_CONNECTIONS,
    KEY_TOKEN_LIFETIME,
    KEY_BROKER_RATE,
    KEY_BROKER_CONCURRENCY,
    KEY_BROKER_MAX_REQUEST,
    KEY_API_PLAINTEXT,
    KEY_API_MAX_TRANSFER,
    KEY_API_MAX_CONNECTIONS,
    KEY_E2B_TEMPLATES,
    KEY_PREVIEW_URL,
    KEY_PREVIEW_PLAINTEXT,
    KEY_PREVIEW_MAX_CONNECTIONS,
    KEY_TASK_STORE,
    KEY_TASK_SLOTS,
    KEY_TASK_LEASE,
    KEY_TASK_RETENTION,
    KEY_TASK_MAX_FILES,
    KEY_TASK_MAX_USE,
    KEY_COUNT,
} Key;

/* Who may set a key. No key that a caller may set names a path on the host. */
typedef enum Scope {
    SCOPE_SHAPE = 1 << 0,    /* It describes the machine. A caller passes it to sbx-launch. */
    SCOPE_WORKLOAD = 1 << 1, /* It describes the workload. A caller passes it to the supervisor. */
    SCOPE_DEFAULT = 1 << 2,  /* [Sandbox] of sbx.conf, or a job file */
    SCOPE_JOB = 1 << 3,      /* a job file, and never a default */
    SCOPE_HOST = 1 << 4,     /* [Host] of sbx.conf */
} Scope;

typedef struct Setting {
    char *text;      /* as it was written; NULL for a list, which may hold secrets, and for no value */
    uint64_t number; /* bytes, bits a second, microseconds, a count, thousandths, or 0 and 1 */
    char **list;
    char *origin; /* "PATH:LINE" or "--option"; NULL for a built-in default */
    bool asked;   /* Whether this job or its caller set it. Otherwise it is a default. */
} Setting;

typedef struct Settings {
    Setting of[KEY_COUNT];
} Settings;

const char *key_name(Key key);
/* The command-line option without its dashes, or NULL if the key has none. */
const char *key_option(Key key);
Scope key_scope(Key key);

int settings_init(Settings *settings, Error *error);
void settings_done(Settings *settings);

/* An empty text restores the built-in default. The error names the key or option, but not the file. */
int settings_set(Settings *settings, Key key, const char *text, const char *origin, Error *error);
/* Puts "PATH:LINE: Key=value" or "--option value" in front of the error. */
int settings_blame(const Settings *settings, Key key, int code, Error *error);

/* Which program a key of sbx.conf is for. A bad value stops only the programs that load its group. */
typedef enum KeyGroup {
    KEYS_SANDBOXES = 1 << 0, /* every key that is in no other group */
    KEYS_BROKER = 1 << 1,
    KEYS_API = 1 << 2,
    KEYS_TASKS = 1 << 3,
} KeyGroup;
#define KEYS_ALL (KEYS_SANDBOXES | KEYS_BROKER | KEYS_API | KEYS_TASKS)

/* Reads sbx.conf. A key outside the groups keeps its built-in default, and its value is not looked at. An
 * unknown key is always an error, because it may be a misspelt ceiling. */
int settings_load_host(Settings *settings, KeyGroup groups, Error *error);
/* Reads a job file and its drop-ins over the settings. Returns how many files there were. */
int settings_load_job(Settings *settings, const char *path, Error *error);

/* A request is what a caller asked for, as {"Key": "text"}. Applying a key outside the scope fails. */
json_t *settings_to_request(const Settings *settings, Scope scope);
int settings_apply_request(Settings *settings, const json_t *request, Scope scope, Error *error);

/* Refuses what was asked for above one of the host's ceilings, and lowers a default to it. */
int settings_apply_ceilings(Settings *settings, Error *error);

/* Every key with its parsed value, for sbx's own programs. Reading it checks nothing. */
json_t *settings_to_json(const Settings *settings);
int settings_from_json(Settings *settings, const json_t *json);

/* Whether Pool= is auto. Its number is then 0. */
bool settings_pool_follows_demand(const Settings *settings);

/* The bounds of UIDRange=. Accounts use the uids below the first. */
#define UID_LOWEST 65536
#define UID_HIGHEST 2147483647

/* Gives the first and last uid of UIDRange=. */
int parse_uid_range(const char *text, uint32_t *ret_first, uint32_t *ret_last, Error *error);
