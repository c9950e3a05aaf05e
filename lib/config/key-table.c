#include "key-table.h"

#define ANY FOREVER
#define SHAPE (SCOPE_SHAPE | SCOPE_DEFAULT)
#define WORKLOAD (SCOPE_WORKLOAD | SCOPE_DEFAULT)
#define LIMIT_ACTIONS "stop, pause, pause-disks"

static const KeyInfo keys[KEY_COUNT] = {
    [KEY_IMAGE] = {"Image", "image", SHAPE, TYPE_IMAGE, "python"},
    [KEY_VCPUS] = {"VCPUs", "vcpus", SHAPE, TYPE_MILLI, "1", 50, 32000},
    [KEY_MEMORY] = {"Memory", "memory", SHAPE, TYPE_SIZE, "256M", 128 * MIB, 4096 * GIB},
    [KEY_DISK] = {"Disk", "disk", SHAPE, TYPE_SIZE, "1G", 8 * MIB, 4096 * GIB},
    [KEY_DISK_BANDWIDTH] = {"DiskBandwidth", "disk-bandwidth", SHAPE, TYPE_SIZE, "256M", MIB, ANY},
    [KEY_DISK_IOPS] = {"DiskIOPS", "disk-iops", SHAPE, TYPE_COUNT, "65536", 10, ANY},
    [KEY_NETWORK] = {"Network", "network", SHAPE, TYPE_CHOICE, "none", .choices = "none, public, listed"},
    [KEY_ALLOW] = {"Allow", "allow", SHAPE, TYPE_DESTINATIONS, .max = 8 * KIB},
    [KEY_DENY] = {"Deny", "deny", SCOPE_SHAPE | SCOPE_JOB, TYPE_DESTINATIONS, .max = 6 * KIB},
    [KEY_NETWORK_BANDWIDTH] = {"NetworkBandwidth", "network-bandwidth", SHAPE, TYPE_RATE, "100M", 100 * KBIT,
                               ANY},
    [KEY_GRANT] = {"Grant", "grant", SCOPE_SHAPE | SCOPE_JOB, TYPE_GRANTS, .max = 4 * KIB},
    [KEY_PUBLISH] = {"Publish", "publish", SCOPE_SHAPE | SCOPE_JOB, TYPE_PORTS, .max = KIB},
    [KEY_VOLUME] = {"Volume", "volume", SCOPE_SHAPE | SCOPE_JOB, TYPE_VOLUMES, .max = 4 * KIB},
    [KEY_FROM] = {"From", "from", SCOPE_SHAPE | SCOPE_JOB, TYPE_SNAPSHOT},
    [KEY_COLD] = {"Cold", "cold", SHAPE, TYPE_BOOLEAN, "no"},
    [KEY_REWRITE] = {"Rewrite", "rewrite", SCOPE_SHAPE | SCOPE_JOB, TYPE_CHOICE, "all",
                     .choices = "all, names, none"},
    [KEY_TIMEOUT] = {"Timeout", "timeout", WORKLOAD, TYPE_TIME, "5min", MSEC, ANY},
    [KEY_TTL] = {"TTL", "ttl", WORKLOAD, TYPE_TIME, "15min", MSEC, ANY},
    [KEY_IDLE] = {"Idle", "idle", WORKLOAD, TYPE_TIME, "2min", MSEC, ANY},
    [KEY_ON_TTL] = {"OnTTL", "on-ttl", WORKLOAD, TYPE_CHOICE, "stop", .choices = LIMIT_ACTIONS},
    [KEY_ON_IDLE] = {"OnIdle", "on-idle", WORKLOAD, TYPE_CHOICE, "stop", .choices = LIMIT_ACTIONS},
    [KEY_WAKE] = {"Wake", "wake", WORKLOAD, TYPE_CHOICE, "auto", .choices = "auto, manual"},
    [KEY_SLEEP_TTL] = {"SleepTTL", "sleep-ttl", WORKLOAD, TYPE_TIME, "7d", SECOND, 3650 * DAY},
    [KEY_USER] = {"User", "user", WORKLOAD, TYPE_NAME, "user"},
    [KEY_WORKING_DIRECTORY] = {"WorkingDirectory", "cwd", WORKLOAD, TYPE_GUEST_PATH, "/workspace"},
    [KEY_ENVIRONMENT] = {"Environment", NULL, SCOPE_DEFAULT, TYPE_ASSIGNMENTS},
    [KEY_ENVIRONMENT_FILE] = {"EnvironmentFile", NULL, SCOPE_DEFAULT, TYPE_FILES},
    [KEY_SECRET] = {"Secret", NULL, SCOPE_DEFAULT, TYPE_SECRETS},
    [KEY_LABEL] = {"Label", NULL, SCOPE_JOB, TYPE_LABELS},
    [KEY_EXEC] = {"Exec", NULL, SCOPE_JOB, TYPE_COMMAND},
    [KEY_WORKSPACE] = {"Workspace", NULL, SCOPE_JOB, TYPE_HOST_PATH},
    [KEY_RESULTS] = {"Results", NULL, SCOPE_JOB, TYPE_HOST_PATH},
    [KEY_RESULTS_FROM] = {"ResultsFrom", "results-from", SCOPE_JOB, TYPE_GUEST_PATH},
    [KEY_RESULTS_DELETIONS] = {"ResultsDeletions", "results-deletions", SCOPE_JOB, TYPE_CHOICE, "ignore",
                               .choices = "ignore, report, apply"},
    [KEY_ON_CALENDAR] = {"OnCalendar", NULL, SCOPE_JOB, TYPE_CALENDAR},

    [KEY_VMM] = {"VMM", NULL, SCOPE_HOST, TYPE_CHOICE, "auto", .choices = "auto, firecracker, qemu"},
    [KEY_EMULATE] = {"Emulate", NULL, SCOPE_HOST, TYPE_BOOLEAN, "no"},
    [KEY_REQUIRE_LIMITS] = {"RequireLimits", NULL, SCOPE_HOST, TYPE_BOOLEAN, "yes"},
    [KEY_UID_RANGE] = {"UIDRange", NULL, SCOPE_HOST, TYPE_UID_RANGE, "1900000000-1900065535"},
    [KEY_BOOT_TIMEOUT] = {"BootTimeout", NULL, SCOPE_HOST, TYPE_TIME, "2min", MSEC, HOUR},
    [KEY_AGENT_TIMEOUT] = {"AgentTimeout", NULL, SCOPE_HOST, TYPE_TIME, "30s", SECOND, HOUR},
    [KEY_MAX_VCPUS] = {"MaxVCPUs", NULL, SCOPE_HOST, TYPE_MILLI, "32", 50, ANY},
    [KEY_MAX_MEMORY] = {"MaxMemory", NULL, SCOPE_HOST, TYPE_SIZE, "infinity", 128 * MIB, ANY},
    [KEY_MAX_DISK] = {"MaxDisk", NULL, SCOPE_HOST, TYPE_SIZE, "64G", 8 * MIB, ANY},
    [KEY_MAX_DISK_BANDWIDTH] = {"MaxDiskBandwidth", NULL, SCOPE_HOST, TYPE_SIZE, "1G", MIB, ANY},
    [KEY_MAX_DISK_IOPS] = {"MaxDiskIOPS", NULL, SCOPE_HOST, TYPE_COUNT, "262144", 10, ANY},
    [KEY_MAX_TIMEOUT] = {"MaxTimeout", NULL, SCOPE_HOST, TYPE_TIME, "infinity", MSEC, ANY},
    [KEY_MAX_TTL] = {"MaxTTL", NULL, SCOPE_HOST, TYPE_TIME, "infinity", MSEC, ANY},
    [KEY_MAX_SLEEP_TTL] = {"MaxSleepTTL", NULL, SCOPE_HOST, TYPE_TIME, "30d", SECOND, 3650 * DAY},
    [KEY_MAX_PAUSE_DELAY] = {"MaxPauseDelay", NULL, SCOPE_HOST, TYPE_TIME, "1d", SECOND, ANY},
    [KEY_MAX_SANDBOXES] = {"MaxSandboxes", NULL, SCOPE_HOST, TYPE_COUNT, "1024", 0, ANY},
    [KEY_MAX_SANDBOXES_PER_USER] = {"MaxSandboxesPerUser", NULL, SCOPE_HOST, TYPE_COUNT, "256", 0, ANY},
    [KEY_MEMORY_OVERCOMMIT] = {"MemoryOvercommit", NULL, SCOPE_HOST, TYPE_MILLI, "1", 1000, 100000},
    [KEY_DISK_OVERCOMMIT] = {"DiskOvercommit", NULL, SCOPE_HOST, TYPE_MILLI, "10", 1000, ANY},
    [KEY_KEEP_FREE] = {"KeepFree", NULL, SCOPE_HOST, TYPE_SIZE, "256M", 0, 4096 * GIB},
    [KEY_RUNS_MAX_USE] = {"RunsMaxUse", NULL, SCOPE_HOST, TYPE_SIZE, "1G", MIB, 4096 * GIB},
    [KEY_TEMPLATES_MAX_USE] = {"TemplatesMaxUse", NULL, SCOPE_HOST, TYPE_SIZE, "4G", 0, ANY},
    [KEY_MAX_FORKS] = {"MaxForks", NULL, SCOPE_HOST, TYPE_COUNT, "infinity", 0, ANY},
    [KEY_MAX_SNAPSHOTS_PER_USER] = {"MaxSnapshotsPerUser", NULL, SCOPE_HOST, TYPE_COUNT, "256", 0, ANY},
    [KEY_MAX_STORAGE_PER_USER] = {"MaxStoragePerUser", NULL, SCOPE_HOST, TYPE_SIZE, "256G", 0, ANY},
    [KEY_MAX_STORAGE_PER_TENANT] = {"MaxStoragePerTenant", NULL, SCOPE_HOST, TYPE_SIZE, "256G", 0, ANY},
    [KEY_POOL] = {"Pool", NULL, SCOPE_HOST, TYPE_POOL_SIZE, "auto", 0, 1024},
    [KEY_POOL_IDLE] = {"PoolIdle", NULL, SCOPE_HOST, TYPE_TIME, "2min", SECOND, DAY},
    [KEY_POOL_MAX_MEMBERS] = {"PoolMaxMembers", NULL, SCOPE_HOST, TYPE_COUNT, "16", 0, 1024},
    [KEY_POOL_MAX_MEMORY] = {"PoolMaxMemory", NULL, SCOPE_HOST, TYPE_SIZE, NULL, 0, ANY},
    [KEY_ADDRESS_POOL] = {"AddressPool", NULL, SCOPE_HOST, TYPE_ADDRESS_POOL, "198.19.192.0/18"},
    [KEY_BLOCK] = {"Block", NULL, SCOPE_HOST, TYPE_RANGES, .max = 32 * KIB},
    [KEY_UNBLOCK] = {"Unblock", NULL, SCOPE_HOST, TYPE_RANGES, .max = 32 * KIB},
    [KEY_MAX_ALLOW] = {"MaxAllow", NULL, SCOPE_HOST, TYPE_DESTINATIONS, .max = 32 * KIB},
    [KEY_MAX_PUBLISH] = {"MaxPublish", "max-publish", SCOPE_HOST, TYPE_PORT_BOUNDS, .max = 4 * KIB},
    [KEY_MAX_NETWORK_BANDWIDTH] = {"MaxNetworkBandwidth", NULL, SCOPE_HOST, TYPE_RATE, "1G", 100 * KBIT, ANY},
    [KEY_MAX_CONNECTIONS] = {"MaxConnections", NULL, SCOPE_HOST, TYPE_COUNT, "1024", 1, 65536},
    [KEY_TOKEN_LIFETIME] = {"TokenLifetime", NULL, SCOPE_HOST, TYPE_TIME, "10min", SECOND, HOUR,
                            .group = KEYS_BROKER},
    [KEY_BROKER_RATE] = {"BrokerRate", NULL, SCOPE_HOST, TYPE_COUNT, "500", 1, ANY, .group = KEYS_BROKER},
    [KEY_BROKER_CONCURRENCY] = {"BrokerConcurrency", NULL, SCOPE_HOST, TYPE_COUNT, "16", 1, 64,
                                .group = KEYS_BROKER},
    [KEY_BROKER_MAX_REQUEST] = {"BrokerMaxRequest", NULL, SCOPE_HOST, TYPE_SIZE, "32M", KIB, ANY,
                                .group = KEYS_BROKER},
    [KEY_API_PLAINTEXT] = {"APIPlaintext", NULL, SCOPE_HOST, TYPE_BOOLEAN, "no", .group = KEYS_API},
    [KEY_API_MAX_TRANSFER] = {"APIMaxTransfer", NULL, SCOPE_HOST, TYPE_SIZE, "1G", KIB, 4096 * GIB,
                              .group = KEYS_API},
    [KEY_API_MAX_CONNECTIONS] = {"APIMaxConnections", NULL, SCOPE_HOST, TYPE_COUNT, "1024", 16, 2048,
                                 .group = KEYS_API},
    [KEY_E2B_TEMPLATES] = {"E2BTemplates", NULL, SCOPE_HOST, TYPE_TEMPLATE_MAP, .max = 32 * KIB,
                           .group = KEYS_API},
    [KEY_PREVIEW_URL] = {"PreviewURL", NULL, SCOPE_HOST, TYPE_PREVIEW_URL, "http://localhost:8479",
                         .group = KEYS_API},
    [KEY_PREVIEW_PLAINTEXT] = {"PreviewPlaintext", NULL, SCOPE_HOST, TYPE_BOOLEAN, "no", .group = KEYS_API},
    [KEY_PREVIEW_MAX_CONNECTIONS] = {"PreviewMaxConnections", NULL, SCOPE_HOST, TYPE_COUNT, "1024", 16, 2048,
                                     .group = KEYS_API},
    [KEY_TASK_STORE] = {"TaskStore", NULL, SCOPE_HOST, TYPE_DATABASE, .group = KEYS_TASKS},
    [KEY_TASK_SLOTS] = {"TaskSlots", NULL, SCOPE_HOST, TYPE_COUNT, NULL, 0, 1024, .group = KEYS_TASKS},
    [KEY_TASK_LEASE] = {"TaskLease", NULL, SCOPE_HOST, TYPE_TIME, "1min", 3 * SECOND, HOUR,
                        .group = KEYS_TASKS},
    [KEY_TASK_RETENTION] = {"TaskRetention", NULL, SCOPE_HOST, TYPE_TIME, "7d", SECOND, 3650 * DAY,
                            .group = KEYS_TASKS},
    [KEY_TASK_MAX_FILES] = {"TaskMaxFiles", NULL, SCOPE_HOST, TYPE_SIZE, "64M", KIB, 256 * MIB,
                            .group = KEYS_TASKS},
    [KEY_TASK_MAX_USE] = {"TaskMaxUse", NULL, SCOPE_HOST, TYPE_SIZE, "10G", MIB, 4096 * GIB,
                          .group = KEYS_TASKS},
};

const KeyInfo *key_info(Key key) {
    return &keys[key];
}

const char *key_name(Key key) {
    return keys[key].name;
}

const char *key_option(Key key) {
    return keys[key].option;
}

Scope key_scope(Key key) {
    return keys[key].scope;
}

Key key_find(const char *name) {
    for (Key key = 0; key < KEY_COUNT; key++)
        if (str_equal(keys[key].name, name))
            return key;
    return KEY_COUNT;
}

bool key_accumulates(Key key) {
    ValueType type = keys[key].type;
    return type == TYPE_DESTINATIONS || type == TYPE_RANGES || type == TYPE_GRANTS || type == TYPE_PORTS ||
           type == TYPE_PORT_BOUNDS || type == TYPE_TEMPLATE_MAP || type == TYPE_VOLUMES;
}

bool key_is_list(Key key) {
    ValueType type = keys[key].type;
    return type == TYPE_COMMAND || type == TYPE_ASSIGNMENTS || type == TYPE_FILES || type == TYPE_SECRETS ||
           type == TYPE_LABELS;
}
