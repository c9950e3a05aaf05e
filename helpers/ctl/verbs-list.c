/* `sbxctl list`. */
#include "verbs-list.h"

#include "client-list.h"
#include "show-labels.h"
#include "show-tenancy.h"
#include "show-values.h"
#include "text-table.h"
#include "verb-output.h"

static void add_sandbox_cells(TextTable *table, const json_t *sandbox) {
    const json_t *usage = json_object_get(sandbox, "usage");
    Formatted commands = format_count(json_get_number(sandbox, "running", 0));
    Formatted memory_used = {"-"};

    if (json_object_get(usage, "memory_current_bytes"))
        memory_used = show_size(usage, "memory_current_bytes");
    table_add(table, show(sandbox, "name").text, show(sandbox, "state").text, show_owner(sandbox).text,
              show(sandbox, "image").text, show_size(sandbox, "memory_bytes").text,
              show_duration(sandbox, "uptime_usec").text, show_duration(sandbox, "ttl_left_usec").text,
              commands.text, show_duration(usage, "cpu_usec").text, memory_used.text);
}

/* The columns that release 0.1.0 had keep their places. */
static void print_sandbox_table(const json_t *list) {
    bool has_tenants = any_has_member(list, "tenant");
    bool has_labels = any_has_labels(list);
    auto_table TextTable table = {0};
    const json_t *sandbox;
    size_t i;

    table_begin_row(&table);
    table_add(&table, "NAME", "STATE", "OWNER", "IMAGE", "MEMORY", "UP", "TTL LEFT", "COMMANDS", "CPU TIME",
              "MEMORY USED");
    if (has_tenants)
        table_add(&table, "TENANT", "KEY", "API ID");
    if (has_labels)
        table_add(&table, "LABELS");

    json_array_foreach (list, i, sandbox) {
        table_begin_row(&table);
        add_sandbox_cells(&table, sandbox);
        if (has_tenants)
            table_add(&table, show(sandbox, "tenant").text, show(sandbox, "key").text,
                      show(sandbox, "api_id").text);
        if (has_labels)
            table_add(&table, show_labels(sandbox).text);
    }
    table_print(&table);
}

int verb_list(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *list = NULL;
    Error warning = {0};

    int r = client_list_sandboxes(&list, &warning, error);
    if (r < 0)
        return r;
    if (warning.message[0])
        say("paused sandboxes are left out: %s", warning.message);
    keep_labelled(list, options->labels);
    show_add_tenants(list);

    if (options->json)
        return print_json(list);
    print_sandbox_table(list);
    return 0;
}
