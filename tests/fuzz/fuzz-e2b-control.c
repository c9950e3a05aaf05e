/* What a client sends to sbx-e2b's control plane: URLs, times and network rules. */
#include "destination.h"
#include "fuzz.h"
#include "network-rules.h"
#include "order.h"
#include "timestamps.h"
#include "url.h"

static void fuzz_url(Input input) {
    auto_json json_t *arguments = json_object(), *metadata = NULL;
    auto_free char *target = input_text(input);
    const char *query = strchr(target, '?');
    usec_t time;

    (void)url_match_path("/sandboxes/{sandbox}/files/{hash}", target, arguments);
    (void)url_parse_query(query ? query + 1 : "", arguments);
    (void)url_parse_metadata(json_get_text(arguments, "metadata", ""), &metadata);
    (void)timestamp_parse(json_get_text(arguments, "startedAfter", ""), &time);

    auto_free char *text = json_dumps(arguments, JSON_COMPACT);
    REQUIRE(text);
}

/* No denial that is left may touch what the client has allowed. */
static void fuzz_network(Input input) {
    auto_rules NetworkRules rules = {0};
    auto_json json_t *network = NULL;
    auto_buffer Buffer allowed = {0};
    auto_buffer Buffer denied = {0};
    Error error = {0};

    if (json_parse_object(input.at, input.left, &network) < 0)
        return;
    if (!accepted(network_rules_parse(network, true, &rules, &error), &error))
        return;
    auto_free char *allow = order_join(rules.allowed), *deny = order_join(rules.denied);
    REQUIRE(destinations_parse(allow, &allowed, &error) >= 0);
    REQUIRE(destinations_parse(deny, &denied, &error) >= 0);
    DESTINATION_EACH (denial, &denied)
        DESTINATION_EACH (each, &allowed)
            REQUIRE(each->kind == DESTINATION_RANGE && !ranges_overlap(each->range, denial->range));
}

void fuzz_one(Input input) {
    fuzz_choose((const Parser[]){{'u', fuzz_url}, {'n', fuzz_network}, {0}}, input);
}
