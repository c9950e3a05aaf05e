/* `sbxctl storage`: shows what users and tenants keep on this host, and their limits. */
#include "verbs-storage.h"

#include <ctype.h>

#include "api-client.h"
#include "show-values.h"
#include "storage.h"
#include "verb-output.h"

#define ACCOUNT_COLUMNS "%-*s  %-8s %-8s"

int fetch_accounts(json_t **ret, Error *error) {
    auto_json json_t *own = NULL;

    if (geteuid() == 0)
        return api_get_list("/v1/accounts", "", ret, error);
    int r = api_call("GET", "/v1/storage", NULL, &own, error);
    if (r < 0)
        return r;
    *ret = json_pack("[O]", own);
    return *ret ? 0 : error_oom(error);
}

static void print_cell(StorageKind kind, const char *text) {
    bool is_last = kind == STORAGE_KIND_COUNT - 1;

    printf(is_last ? " %s\n" : " %-9s", text);
}

static void print_heading(int name_width) {
    printf(ACCOUNT_COLUMNS, name_width, "ACCOUNT", "USED", "LIMIT");
    for (StorageKind kind = 0; kind < STORAGE_KIND_COUNT; kind++) {
        Formatted heading;

        snprintf(heading.text, sizeof heading.text, "%s", storage_kind_name(kind));
        for (char *letter = heading.text; *letter; letter++)
            *letter = (char)toupper(*letter);
        print_cell(kind, heading.text);
    }
}

static void print_account(const json_t *account, int name_width) {
    Storage storage = storage_from_json(account);

    printf(ACCOUNT_COLUMNS, name_width, show(account, "id").text, format_size(storage_used(&storage)).text,
           storage.limit == FOREVER ? "none" : format_size(storage.limit).text);
    for (StorageKind kind = 0; kind < STORAGE_KIND_COUNT; kind++)
        print_cell(kind, format_size(storage.bytes[kind]).text);
}

int verb_storage(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *accounts = NULL;
    size_t name_width = strlen("ACCOUNT"), i;
    const json_t *account;

    int r = fetch_accounts(&accounts, error);
    if (r < 0)
        return r;
    if (options->json)
        return print_json(accounts);

    json_array_foreach (accounts, i, account) {
        size_t length = strlen(show(account, "id").text);
        name_width = MAX(name_width, length);
    }
    print_heading((int)name_width);
    json_array_foreach (accounts, i, account)
        print_account(account, (int)name_width);
    return 0;
}
