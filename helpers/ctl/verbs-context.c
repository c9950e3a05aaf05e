/* The verbs context list, context restart and context remove. */
#include "verbs-context.h"

#include "client-context.h"
#include "client-wake.h"
#include "show-values.h"
#include "verb-output.h"

#define CONTEXT_ROW "%-*s %-12s %s\n"

static int connect_to_sandbox(const char *name, Connection *connection, Error *error) {
    int r = client_name(connection, name, error);
    if (r < 0)
        return r;
    return client_connect_awake(connection, error);
}

int verb_context_list(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *contexts = NULL;
    const json_t *context;
    size_t i;

    int r = connect_to_sandbox(options->operands[0], connection, error);
    if (r < 0)
        return r;
    r = client_list_contexts(connection, &contexts, error);
    if (r < 0)
        return r;
    if (options->json)
        return print_json(contexts);

    int width = name_column_width(contexts);
    printf(CONTEXT_ROW, width, "NAME", "LANGUAGE", "EXECUTION");
    json_array_foreach (contexts, i, context)
        printf(CONTEXT_ROW, width, show(context, "name").text, show(context, "language").text,
               show(context, "execution").text);
    return 0;
}

int verb_context_restart(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *context = NULL;

    int r = connect_to_sandbox(options->operands[0], connection, error);
    if (r < 0)
        return r;
    r = client_restart_context(connection, options->operands[1], &context, error);
    if (r < 0)
        return r;
    return print_if_json(options, context);
}

int verb_context_remove(const Options *options, Connection *connection, Error *error) {
    const char *name = options->operands[1];

    int r = connect_to_sandbox(options->operands[0], connection, error);
    if (r < 0)
        return r;
    r = client_remove_context(connection, name, error);
    if (r < 0)
        return r;

    bool existed = r > 0;
    if (!existed && !options->json)
        say("%s has no context %s; sbxctl context list %s shows the ones that it has", connection->name, name,
            connection->name);
    auto_json json_t *answer = json_pack("{s:s,s:b}", "name", name, "removed", existed);
    return print_if_json(options, answer);
}
