/* `sbxctl df`: shows what takes the host's space. It adds what no quota counts to the accounts that `sbxctl
 * storage` shows. */
#include "verbs-df.h"

#include <sys/statvfs.h>

#include "client-space.h"
#include "paths.h"
#include "show-tenancy.h"
#include "show-values.h"
#include "storage.h"
#include "text-table.h"
#include "verb-output.h"
#include "verbs-storage.h"

static const struct {
    const char *member, *label;
} kinds[] = {
    {"images_bytes", "images"},
    {"templates_bytes", "templates"},
    {"saved_bytes", "snapshots and paused sandboxes"},
    {"volumes_bytes", "volumes"},
    {"disks_bytes", "disks of running sandboxes"},
    {"records_bytes", "records of runs"},
    {"api_bytes", "tasks and the API's registry"},
};

/* The members of a holding. */
static const char *const unmetered[] = {"disks_bytes", "records_bytes"};

static void add_bytes(json_t *object, const char *member, uint64_t bytes) {
    uint64_t sum = json_get_number(object, member, 0) + bytes;

    json_object_set_new(object, member, json_integer((json_int_t)sum));
}

/* `accounts` is an object, by id. */
static void add_holding(json_t *accounts, const json_t *holding) {
    AccountName owner = account_of_uid((uid_t)json_get_number(holding, "owner", 0));
    const char *id = json_get_text(holding, "tenant", owner.text);

    if (!json_object_get(accounts, id))
        json_object_set_new(accounts, id, json_pack("{s:s}", "id", id));
    for (size_t i = 0; i < COUNT_OF(unmetered); i++)
        add_bytes(json_object_get(accounts, id), unmetered[i], json_get_number(holding, unmetered[i], 0));
}

static void complete_account(json_t *account, bool has_holdings) {
    const char *id = json_get_text(account, "id", "");
    Storage storage = storage_from_json(account);
    uint64_t total = storage_used(&storage);

    json_object_del(account, "object");
    json_object_update_new(account, storage_to_json(&storage));
    for (size_t i = 0; i < COUNT_OF(unmetered) && has_holdings; i++) {
        add_bytes(account, unmetered[i], 0);
        total += json_get_number(account, unmetered[i], 0);
    }
    add_bytes(account, "total_bytes", total);

    if (account_is_user(id))
        json_object_set_new(account, "user", json_string(strchr(id, ':') + 1));
    else
        json_object_update_new(account, json_pack("{s:s,s:s}", "user", SBX_API_USER, "tenant", id));
}

static void insert_largest_first(json_t *list, json_t *account) {
    uint64_t total = json_get_number(account, "total_bytes", 0);
    size_t place = json_array_size(list);

    while (place > 0 && json_get_number(json_array_get(list, place - 1), "total_bytes", 0) < total)
        place--;
    json_array_insert(list, place, account);
}

/* Either argument may be NULL. */
static json_t *merge_accounts(const json_t *metered, const json_t *holdings) {
    auto_json json_t *accounts = json_object();
    json_t *list = json_array(), *item;
    const char *id;
    size_t i;

    json_array_foreach (metered, i, item)
        json_object_set(accounts, json_get_text(item, "id", ""), item);
    json_array_foreach (holdings, i, item)
        add_holding(accounts, item);
    json_object_foreach (accounts, id, item) {
        complete_account(item, holdings != NULL);
        if (!holdings || json_get_number(item, "total_bytes", 0) > 0)
            insert_largest_first(list, item);
    }
    return list;
}

static Formatted show_size_if_known(const json_t *record, const char *key) {
    if (!json_object_get(record, key))
        return (Formatted){"-"};
    return show_size(record, key);
}

static void print_accounts(const json_t *accounts) {
    auto_table TextTable table = {0};
    const json_t *account;
    size_t i;

    table_begin_row(&table);
    table_add(&table, "OWNER", "TENANT", "TOTAL", "DISKS", "SNAPSHOTS", "PAUSED", "OTHER SAVES", "TASKS",
              "IMAGES", "VOLUMES", "RECORDS");
    json_array_foreach (accounts, i, account) {
        Storage storage = storage_from_json(account);
        Formatted other = format_size(storage.bytes[STORAGE_FORKS] + storage.bytes[STORAGE_RUNNING]);

        table_begin_row(&table);
        table_add(&table, show(account, "user").text, show(account, "tenant").text,
                  show_size(account, "total_bytes").text, show_size_if_known(account, "disks_bytes").text,
                  show_size(account, "snapshots_bytes").text, show_size(account, "paused_bytes").text,
                  other.text, show_size(account, "tasks_bytes").text, show_size(account, "images_bytes").text,
                  show_size(account, "volumes_bytes").text,
                  show_size_if_known(account, "records_bytes").text);
    }
    table_print(&table);
}

static void print_kinds(const json_t *bytes) {
    auto_table TextTable table = {0};

    table_begin_row(&table);
    table_add(&table, "KIND", "SIZE");
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        table_begin_row(&table);
        table_add(&table, kinds[i].label, show_size(bytes, kinds[i].member).text);
    }
    table_print(&table);
}

static void print_report(const json_t *report) {
    if (json_object_get(report, "kinds")) {
        print_kinds(json_object_get(report, "kinds"));
        putchar('\n');
    }
    print_accounts(json_object_get(report, "accounts"));
    printf("\nThe file system of " SBX_STATE_DIR " has %s free, of %s.\n",
           show_size(report, "free_bytes").text, show_size(report, "size_bytes").text);
}

static int measure_for_root(json_t **ret_space, json_t **ret_metered, Error *error) {
    Error failure = {0};

    int r = client_measure_space(ret_space, error);
    if (r < 0)
        return r;
    /* The API may be down because the disk is full, which is when the rest is needed most. */
    if (fetch_accounts(ret_metered, &failure) < 0)
        say("each account's snapshots, paused sandboxes and tasks are left out: %s",
            show_text(failure.message).text);
    else
        show_add_tenants(json_object_get(*ret_space, "holdings"));
    return 0;
}

int verb_df(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *space = NULL, *metered = NULL;
    struct statvfs disk;
    int r;

    if (statvfs(SBX_STATE_DIR, &disk) < 0)
        return error_system(error, errno, "cannot measure " SBX_STATE_DIR);
    if (geteuid() == 0)
        r = measure_for_root(&space, &metered, error);
    else
        r = fetch_accounts(&metered, error);
    if (r < 0)
        return r;

    /* clang-format off */
    auto_json json_t *report = json_pack("{s:I,s:I,s:O*,s:o}",
        "size_bytes", (json_int_t)disk.f_blocks * (json_int_t)disk.f_frsize,
        "free_bytes", (json_int_t)disk.f_bavail * (json_int_t)disk.f_frsize,
        "kinds", json_object_get(space, "kinds"),
        "accounts", merge_accounts(metered, json_object_get(space, "holdings")));
    /* clang-format on */
    if (options->json)
        return print_json(report);
    print_report(report);
    return 0;
}
