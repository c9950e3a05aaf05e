/* `sbxctl prune`: frees the space that nobody needs. */
#include "verbs-prune.h"

#include "client-space.h"
#include "show-values.h"
#include "text-table.h"
#include "value.h"
#include "verb-output.h"

/* A template that a job has used within this time is likely to be built again at once. */
#define OLDER_THAN_DEFAULT HOUR

static void print_items(const json_t *items) {
    auto_table TextTable table = {0};
    const json_t *item;
    size_t i;

    if (json_array_size(items) == 0)
        return;
    table_begin_row(&table);
    table_add(&table, "KIND", "SIZE", "PATH");
    json_array_foreach (items, i, item) {
        table_begin_row(&table);
        table_add(&table, show(item, "kind").text, show_size(item, "bytes").text, show(item, "path").text);
    }
    table_print(&table);
    putchar('\n');
}

int verb_prune(const Options *options, Connection *connection, Error *error) {
    PruneOptions prune = {OLDER_THAN_DEFAULT, .records = options->records, .dry_run = options->dry_run};
    auto_json json_t *items = NULL;
    const json_t *item;
    uint64_t total = 0;
    size_t i;

    if (options->older_than) {
        int r = parse_time(options->older_than, &prune.older_than, error);
        if (r < 0) {
            error_prefix(error, r, "--older-than %.64s", options->older_than);
            return error_reason(error, r, "bad_request");
        }
    }
    int r = client_prune(&prune, &items, error);
    if (r < 0)
        return r;
    json_array_foreach (items, i, item)
        total += json_get_number(item, "bytes", 0);

    if (options->json) {
        auto_json json_t *report = json_pack("{s:b,s:I,s:O}", "dry_run", prune.dry_run, "freed_bytes",
                                             (json_int_t)total, "items", items);
        return print_json(report);
    }
    print_items(items);
    if (json_array_size(items) == 0)
        puts("There is nothing to free.");
    else
        printf("%s %s.\n", prune.dry_run ? "This would free" : "Freed", format_size(total).text);
    return 0;
}
