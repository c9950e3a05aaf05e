/* `sbxctl audit-clones`: checks that clones share no identity.
 *
 * It makes clones in four ways, which are the columns of its table: restored or forked, and with or without
 * the rewrite of their identity. The clones without the rewrite are the control. They must show repeats, or
 * the audit could not have detected a rewrite that failed. */
#include "verbs-audit.h"

#include "clone-draw.h"
#include "show-values.h"
#include "verb-errors.h"
#include "verb-output.h"

#define COUNT_DEFAULT 50
/* One repeat is all that a control has to show, so more clones would only take time. */
#define CONTROL_COUNT_MAX 50U
/* The guest's kernel reseeds itself on a timer. Clones that were saved just before that moment differ even
 * without the rewrite, so a control that shows no repeat is tried again. Every parent comes from the same
 * template, and would be saved at the same moment again, so each further attempt delays the fork a little
 * more. */
#define CONTROL_ATTEMPTS 3
#define FORK_DELAY_STEP_SECONDS 5

typedef struct Column {
    const char *member;   /* Its name in the JSON output. */
    const char *progress; /* For the message while its clones start. */
    bool forked;
    bool rewritten;
} Column;

static const Column columns[] = {
    {"restored", "restoring", .rewritten = true},
    {"restored_without", "restoring, without the rewrite,"},
    {"forked", "forking", .forked = true, .rewritten = true},
    {"forked_without", "forking, without the rewrite,", .forked = true},
};

typedef struct Audit {
    const char *image;
    uint64_t count, control_count, generations;
    bool pooled;
    json_t *items;    /* An array with an object for each line of the table. */
    json_t *problems; /* An array of messages. The audit passes if it stays empty. */
} Audit;

static void audit_done(Audit *audit) {
    json_decref(audit->items);
    json_decref(audit->problems);
}

/* Counts the distinct values in one row of all the reports. For a check, counts the clones in which it held.
 */
static uint64_t count_row(const json_t *reports, size_t row_index) {
    auto_json json_t *distinct = json_object();
    uint64_t checks_held = 0;
    const json_t *report;
    size_t i;

    json_array_foreach (reports, i, report) {
        const json_t *row = json_array_get(json_object_get(report, "rows"), row_index);
        const json_t *value = json_object_get(row, "value");

        if (json_is_true(value))
            checks_held++;
        else if (json_is_string(value))
            (void)json_object_set_new(distinct, json_string_value(value), json_null());
    }
    return checks_held + json_object_size(distinct);
}

/* Returns the table's line for a row of a report, and adds the line if it is new. */
static json_t *find_or_add_item(Audit *audit, const json_t *row) {
    const char *name = json_get_text(row, "item", "");
    json_t *item;
    size_t i;

    json_array_foreach (audit->items, i, item)
        if (str_equal(json_get_text(item, "item", ""), name))
            return item;

    item = json_pack("{s:s,s:b}", "item", name, "promised", json_get_flag(row, "promised"));
    if (json_array_append_new(audit->items, item) < 0)
        return NULL;
    return item;
}

static bool row_fails(const Column *column, const json_t *row, bool true_of_every_clone) {
    if (column->rewritten)
        return json_get_flag(row, "promised") && !true_of_every_clone;
    return json_get_flag(row, "control") && true_of_every_clone;
}

/* Enters the counts in the table. Returns the name of the first item that fails, or NULL. */
static const char *enter_counts(Audit *audit, const Column *column, const json_t *reports) {
    const json_t *rows = json_object_get(json_array_get(reports, 0), "rows");
    const char *failed = NULL;
    const json_t *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        json_t *item = find_or_add_item(audit, row);
        uint64_t count = count_row(reports, i);

        json_object_set_new(item, column->member, json_integer((json_int_t)count));
        if (!failed && row_fails(column, row, count == json_array_size(reports)))
            failed = json_get_text(item, "item", "");
    }
    return failed;
}

static int add_problem(Audit *audit, const Column *column, const char *item, Error *error) {
    const char *problem = column->rewritten
                              ? "repeats between clones, or does not hold in every clone"
                              : "shows no repeat without the rewrite, so the audit proves nothing about it";

    json_t *message = json_sprintf("%s: '%s' %s", column->member, item, problem);
    if (json_array_append_new(audit->problems, message) < 0)
        return error_oom(error);
    return 0;
}

static int fill_column(Audit *audit, const Column *column, Error *error) {
    unsigned attempts = column->rewritten ? 1 : CONTROL_ATTEMPTS;
    const char *failed = NULL;

    for (unsigned attempt = 0; attempt < attempts; attempt++) {
        auto_json json_t *reports = json_array();
        DrawPlan plan = {
            .image = audit->image,
            .count = column->rewritten ? audit->count : audit->control_count,
            .forked = column->forked,
            .rewritten = column->rewritten,
            /* A member's kernel runs while it waits, and may reseed itself. So no control is pooled. */
            .pooled = audit->pooled && column->rewritten,
            .generations = audit->generations,
            .fork_delay_seconds = attempt * FORK_DELAY_STEP_SECONDS,
        };

        say("%s %" PRIu64 " sandboxes%s", column->progress, plan.count, attempt > 0 ? " again" : "");
        int r = draw_clones(&plan, reports, error);
        if (r < 0)
            return r;
        failed = enter_counts(audit, column, reports);
        if (!failed)
            return 0;
    }
    return add_problem(audit, column, failed, error);
}

static void print_item(const json_t *item) {
    printf("%-42s", show(item, "item").text);
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        Formatted cell = {"-"};

        if (json_object_get(item, columns[i].member))
            cell = format_count(json_get_number(item, columns[i].member, 0));
        printf("%10s", cell.text);
    }
    puts("");
}

static void print_items(const Audit *audit, bool promised) {
    const json_t *item;
    size_t i;

    json_array_foreach (audit->items, i, item)
        if (json_get_flag(item, "promised") == promised)
            print_item(item);
}

static void print_audit(const Audit *audit, bool passed) {
    const json_t *problem;
    size_t i;

    printf("Distinct values, or clones in which a check held, of %" PRIu64, audit->count);
    if (audit->control_count != audit->count)
        printf(", and of %" PRIu64 " without the rewrite", audit->control_count);
    puts(":\n");
    printf("%-42s%20s%20s\n", "", "RESTORED", "FORKED");
    printf("%-42s", "ITEM");
    for (i = 0; i < COUNT_OF(columns); i++)
        printf("%10s", columns[i].rewritten ? "REWRITTEN" : "WITHOUT");
    puts("");
    print_items(audit, /* promised= */ true);
    puts("\nWhat cannot be changed in a live process:");
    print_items(audit, /* promised= */ false);

    printf("\n%s\n",
           passed ? "Passed: nothing promised repeats, and without the rewrite it does." : "FAILED");
    (void)fflush(stdout);
    json_array_foreach (audit->problems, i, problem)
        say("%s", json_string_value(problem));
}

static int print_audit_as_json(const Audit *audit, bool passed) {
    auto_json json_t *object = json_pack(
        "{s:b,s:I,s:I,s:I,s:b,s:O,s:O}", "passed", passed, "count", (json_int_t)audit->count, "control_count",
        (json_int_t)audit->control_count, "generations", (json_int_t)audit->generations, "pool",
        audit->pooled, "items", audit->items, "problems", audit->problems);
    return print_json(object);
}

int verb_audit_clones(const Options *options, Connection *connection, Error *error) {
    ON_EXIT(audit_done)
    Audit audit = {
        .image = options->settings.of[KEY_IMAGE].text ?: "python",
        .count = options->count ?: COUNT_DEFAULT,
        .generations = options->generations ?: 1,
        .pooled = options->pool,
        .items = json_array(),
        .problems = json_array(),
    };

    if (audit.count < 2)
        return bad_usage(error, "--count: the audit needs at least two clones to find a repeat");
    audit.control_count = MIN(audit.count, CONTROL_COUNT_MAX);
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        int r = fill_column(&audit, &columns[i], error);
        if (r < 0)
            return r;
    }

    bool passed = json_array_size(audit.problems) == 0;
    if (!options->json)
        print_audit(&audit, passed);
    else if (print_audit_as_json(&audit, passed) != 0)
        return EXIT_SBX_FAILED;
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
