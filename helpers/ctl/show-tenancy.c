/* Shows the tenants of the API's sandboxes, and lets root name one by its id. */
#include "show-tenancy.h"

#include "client-launch.h"
#include "client-tenancy.h"
#include "show-values.h"

void show_add_tenants(json_t *things) {
    Error error = {0};

    if (client_add_tenants(things, &error) < 0)
        say("tenants are left out: %s", show_text(error.message).text);
}

void print_tenancy(const json_t *sandbox) {
    if (!json_object_get(sandbox, "tenant"))
        return;
    printf("  Tenant: %s\n", show(sandbox, "tenant").text);
    printf("     Key: %s\n", show(sandbox, "key").text);
    printf("  API id: %s\n", show(sandbox, "api_id").text);
    if (json_object_get(sandbox, "alias"))
        printf("   Alias: %s\n", show(sandbox, "alias").text);
}

/* Returns the length of the sandbox's name with which the operand starts, or 0 if it names none. */
static size_t sandbox_name_length(const Verb *verb, const Options *options, size_t index) {
    const char *operand = options->operands[index];
    const char *colon = strchr(operand, ':');

    switch (verb_operand(verb, index)) {
    case OPERAND_RUNNING_SANDBOX:
    case OPERAND_PAUSED_SANDBOX:
    case OPERAND_ANY_SANDBOX:
        return strlen(operand);
    case OPERAND_SNAPSHOT:
        return options->paused ? strlen(operand) : 0;
    case OPERAND_FILE:
        return colon && str_equal(verb->name, "cp") ? (size_t)(colon - operand) : 0;
    default:
        return 0;
    }
}

/* Whether a sandbox that is running or paused has exactly this name. */
static bool is_in_use(const char *name) {
    auto_connection Connection connection = CONNECTION_NONE;
    Error error = {0};

    if (client_name(&connection, name, &error) < 0)
        return false;
    if (client_open_run(&connection, &error) < 0)
        return str_equal(error.reason, "paused");
    return connection.paused || client_run_has_slot(&connection);
}

static int resolve_operand(char **operand, size_t length, Error *error) {
    char name[NAME_LENGTH_MAX + 1];

    auto_free char *id = strndup(*operand, length);
    if (!id)
        return error_oom(error);
    /* The name of a fork is its id. A user may also choose such a name, and root must be able to reach every
     * sandbox by the name that the list shows. */
    if (!client_is_api_id(id) || is_in_use(id))
        return 0;
    int r = client_find_api_id(id, name, error);
    if (r < 0)
        return error_prefix(error, r, "cannot find the sandbox with the id %s", id);
    if (r == 0)
        return 0;

    char *resolved = text_format("%s%s", name, *operand + length);
    if (!resolved)
        return error_oom(error);
    free(*operand);
    *operand = resolved;
    return 0;
}

int resolve_api_ids(const Verb *verb, Options *options, Error *error) {
    if (geteuid() != 0)
        return 0;
    for (size_t i = 0; i < options->operand_count; i++) {
        int r = resolve_operand(&options->operands[i], sandbox_name_length(verb, options, i), error);
        if (r < 0)
            return r;
    }
    return 0;
}
