/* `sbxctl update`. */
#include "verbs-update.h"

#include "client-update.h"
#include "value.h"
#include "verb-errors.h"
#include "verb-output.h"

/* Unlike TTL= of a new sandbox, this may be 0. */
static int parse_new_ttl(const char *text, usec_t *ret, Error *error) {
    if (strcasecmp(text, "infinity") == 0) {
        *ret = FOREVER;
        return 0;
    }
    int r = parse_time(text, ret, error);
    if (r < 0) {
        error_prefix(error, r, "--ttl %.64s", text);
        return error_reason(error, r, "bad_request");
    }
    return 0;
}

int verb_update(const Options *options, Connection *connection, Error *error) {
    const Setting *idle = &options->settings.of[KEY_IDLE];
    auto_json json_t *network = settings_to_request(&options->settings, SCOPE_SHAPE);
    auto_json json_t *state = NULL;
    usec_t ttl;

    if (!network)
        return error_oom(error);
    Update update = {
        .ttl = options->new_ttl ? &ttl : NULL,
        .idle = idle->asked ? &idle->number : NULL,
        .labels = options->labels,
        .removed_labels = options->removed_labels,
        .network = json_object_size(network) > 0 ? network : NULL,
    };
    if (!update.ttl && !update.idle && !update.labels && !update.removed_labels && !update.network)
        return bad_usage(error, "there is nothing to change; see sbxctl update --help");

    int r = options->new_ttl ? parse_new_ttl(options->new_ttl, &ttl, error) : 0;
    if (r < 0)
        return r;
    r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = client_update(connection, &update, &state, error);
    if (r < 0)
        return r;

    json_object_set_new(state, "name", json_string(connection->name));
    return print_if_json(options, state);
}
