/* Turns Network=, Allow= and Deny= into a policy, and checks it against the caller's rights. */
#include "network.h"

#include "paths.h"

int network_reconcile(Settings *settings, Error *error) {
    const Setting *network = &settings->of[KEY_NETWORK], *allow = &settings->of[KEY_ALLOW];
    bool none = !network_wanted(settings), listed = str_equal(network->text, "listed");

    if (allow->text && none && network->origin && network->asked == allow->asked) {
        error_set(error, EINVAL, "Network=none leaves nothing to allow; remove one of the two");
        return settings_blame(settings, KEY_ALLOW, EINVAL, error);
    }
    /* A Network= that the job asked for overrules a default Allow=. */
    if (network->asked && !allow->asked && !listed)
        return settings_set(settings, KEY_ALLOW, "", NULL, error);
    if (!allow->text || listed)
        return 0;
    bool asked = allow->asked;
    int r = settings_set(settings, KEY_NETWORK, "listed", allow->origin, error);
    settings->of[KEY_NETWORK].asked = asked;
    return r;
}

/* A saved guest can neither gain a network device nor lose one. */
static int fit_to_saved_device(Settings *settings, bool has_device, Error *error) {
    int r = network_reconcile(settings, error);
    if (r < 0)
        return r;

    bool wanted = network_wanted(settings);
    if (wanted == has_device)
        return 0;
    /* A guest that should have no network keeps its device, with an empty list. */
    if (has_device)
        return settings_set(settings, KEY_NETWORK, "listed", "the snapshot", error);

    Key blamed = settings->of[KEY_ALLOW].asked ? KEY_ALLOW : KEY_NETWORK;
    error_set(error, EINVAL, "the snapshot was made with no network device, and cannot be given one");
    return settings_blame(settings, blamed, EINVAL, error);
}

static int set_saved_values(Settings *settings, const char *network, const char *allow, Error *error) {
    if (!network[0])
        return -EBADMSG;
    int r = settings_set(settings, KEY_NETWORK, network, "the snapshot", error);
    if (r < 0)
        return r;
    /* Each value adds to Allow=, so the default is cleared first. */
    r = settings_set(settings, KEY_ALLOW, "", NULL, error);
    if (r < 0)
        return r;
    return settings_set(settings, KEY_ALLOW, allow, "the snapshot", error);
}

int network_adopt(Settings *settings, const char *network, const char *allow, Error *error) {
    if (settings->of[KEY_NETWORK].asked || settings->of[KEY_ALLOW].asked)
        return fit_to_saved_device(settings, !str_equal(network, "none"), error);

    if (set_saved_values(settings, network, allow, error) < 0) {
        error_set(error, EBADMSG, "its record has no valid Network= or Allow=");
        return error_reason(error, EBADMSG, "bad_snapshot");
    }
    return network_reconcile(settings, error);
}

int network_adopt_denied(Settings *settings, const char *deny, Error *error) {
    if (!deny[0])
        return 0;
    int r = settings_set(settings, KEY_DENY, deny, "the snapshot", error);
    if (r < 0)
        return error_reason(error, r, "bad_snapshot");
    return 0;
}

static const char *text_unless_empty(const char *list) {
    return list && !str_equal(list, PRESET_NONE) ? list : NULL;
}

json_t *network_to_json(const Settings *settings) {
    const Setting *of = settings->of;

    return json_pack("{s:s,s:s*,s:s*}", key_name(KEY_NETWORK), of[KEY_NETWORK].text, key_name(KEY_ALLOW),
                     text_unless_empty(of[KEY_ALLOW].text), key_name(KEY_DENY),
                     text_unless_empty(of[KEY_DENY].text));
}

static const char *allowed_text(const Settings *settings) {
    return str_equal(settings->of[KEY_NETWORK].text, "public") ? PRESET_PUBLIC : settings->of[KEY_ALLOW].text;
}

bool network_allows_anything(const Settings *settings) {
    return text_unless_empty(allowed_text(settings)) != NULL;
}

bool policy_allows_every_name(const Policy *policy) {
    const Destination every_name = {DESTINATION_SUBDOMAINS, .last_port = UINT16_MAX};
    return destinations_cover(&policy->allowed, &every_name);
}

static bool is_every_address(const Destination *entry) {
    return entry->kind == DESTINATION_RANGE && entry->range.prefix == 0 && !destination_has_port(entry);
}

static bool denies_any_name(const Policy *policy) {
    DESTINATION_EACH (entry, &policy->denied)
        if (entry->kind != DESTINATION_RANGE)
            return true;
    return false;
}

/* Routed traffic is not inspected, so a guest that knows a denied site's address could still reach it.
 * Without the range of every address, the internet is reached by name alone, and the proxy checks each
 * connection. */
static int stop_routing_the_internet(Policy *policy, Error *error) {
    ON_EXIT(buffer_done) Buffer all = policy->allowed;

    policy->allowed = (Buffer){0};
    DESTINATION_EACH (entry, &all) {
        if (is_every_address(entry))
            continue;
        if (buffer_append(&policy->allowed, entry, sizeof *entry) < 0)
            return error_oom(error);
    }
    return 0;
}

int policy_load_job_lists(const Settings *settings, Policy *policy, Error *error) {
    buffer_done(&policy->allowed);
    buffer_done(&policy->denied);
    int r = destinations_parse(allowed_text(settings), &policy->allowed, error);
    if (r < 0)
        return r;
    r = destinations_parse(settings->of[KEY_DENY].text, &policy->denied, error);
    if (r < 0)
        return r;
    if (denies_any_name(policy) && policy_allows_every_name(policy))
        return stop_routing_the_internet(policy, error);
    return 0;
}

static int load_host_lists(const Settings *settings, Policy *policy, Error *error) {
    const struct {
        const char *text;
        Buffer *list;
    } parts[] = {
        {NETWORK_RESERVED, &policy->closed},
        {settings->of[KEY_ADDRESS_POOL].text, &policy->closed},
        {settings->of[KEY_BLOCK].text, &policy->closed},
        {NETWORK_PRIVATE, &policy->private},
        {settings->of[KEY_UNBLOCK].text, &policy->unblocked},
    };

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        int r = destinations_parse(parts[i].text, parts[i].list, error);
        if (r < 0)
            return r;
    }
    return 0;
}

int policy_load(const Settings *settings, Policy *policy, Error *error) {
    int r = load_host_lists(settings, policy, error);
    if (r < 0)
        return r;
    return policy_load_job_lists(settings, policy, error);
}

void policy_done(Policy *policy) {
    buffer_done(&policy->allowed);
    buffer_done(&policy->denied);
    buffer_done(&policy->closed);
    buffer_done(&policy->private);
    buffer_done(&policy->unblocked);
}

static bool is_private(const Policy *policy, Range range) {
    if (destinations_contain(&policy->unblocked, range))
        return false;
    return destinations_contain(&policy->private, range);
}

bool policy_is_public(const Policy *policy, uint32_t address) {
    Range single = {address, 32};

    if (destinations_contain(&policy->closed, single))
        return false;
    return !is_private(policy, single);
}

bool policy_opens_private(const Policy *policy, const Destination *entry) {
    return entry->kind == DESTINATION_RANGE && is_private(policy, entry->range);
}

bool policy_opens_any_private(const Policy *policy) {
    DESTINATION_EACH (entry, &policy->allowed)
        if (policy_opens_private(policy, entry))
            return true;
    return false;
}

bool policy_denies_name(const Policy *policy, const char *name, uint16_t port) {
    Destination wanted = {DESTINATION_NAME, .first_port = port, .last_port = port};

    snprintf(wanted.name, sizeof wanted.name, "%s", name);
    return destinations_cover(&policy->denied, &wanted);
}

bool policy_denies_address(const Policy *policy, uint32_t address, uint16_t port) {
    return destinations_cover(&policy->denied, &(Destination){DESTINATION_RANGE, {address, 32}, port, port});
}

const Destination *policy_find_name(const Policy *policy, const char *name, uint16_t port) {
    if (policy_denies_name(policy, name, port))
        return NULL;
    return destinations_find_name(&policy->allowed, name, port);
}

bool policy_admits_answer(const Policy *policy, uint32_t address) {
    Range single = {address, 32};

    if (destinations_contain(&policy->closed, single))
        return false;
    if (policy_denies_address(policy, address, 0))
        return false;
    DESTINATION_EACH (entry, &policy->allowed) {
        if (!policy_opens_private(policy, entry))
            continue;
        if (range_contains(entry->range, single))
            return true;
    }
    return !is_private(policy, single);
}

/* Whether the list `by` has an entry that opens a private range, and that covers `entry`. */
static bool is_opened(const Policy *policy, const Buffer *by, const Destination *entry) {
    DESTINATION_EACH (each, by) {
        if (!policy_opens_private(policy, each))
            continue;
        if (destination_covers(each, entry))
            return true;
    }
    return false;
}

bool policy_covers(const Policy *policy, const Buffer *by, const Destination *entry) {
    if (policy_opens_private(policy, entry))
        return is_opened(policy, by, entry);
    return destinations_cover(by, entry);
}

bool policy_routes(const Policy *policy, uint32_t address, uint16_t port) {
    const Destination wanted = {DESTINATION_RANGE, {address, 32}, port, port};

    if (destinations_contain(&policy->closed, wanted.range))
        return false;
    if (policy_denies_address(policy, address, port))
        return false;
    return policy_covers(policy, &policy->allowed, &wanted);
}

bool policy_lets_proxy_connect(const Policy *policy, uint32_t address, uint16_t port) {
    if (!policy_is_public(policy, address) || policy_denies_address(policy, address, port))
        return false;
    DESTINATION_EACH (entry, &policy->allowed)
        if (entry->kind != DESTINATION_RANGE && entry->first_port <= port && port <= entry->last_port)
            return true;
    return false;
}

static DestinationText describe_entry(const Destination *entry) {
    if (is_every_address(entry))
        return (DestinationText){"the whole internet"};
    return format_destination(entry);
}

/* What a caller who is not the admin may reach. */
typedef struct CallerRights {
    const char *max_allow; /* The text of MaxAllow=, or NULL if there is no ceiling. */
    Buffer granted;        /* MaxAllow= and the host's default list. */
} CallerRights;

static void caller_rights_done(CallerRights *rights) {
    buffer_done(&rights->granted);
}

static int caller_rights_load(const Settings *host, CallerRights *rights, Error *error) {
    rights->max_allow = host->of[KEY_MAX_ALLOW].text;
    int r = destinations_parse(rights->max_allow, &rights->granted, error);
    if (r < 0)
        return r;
    /* Anybody may ask for what the admin has made the default. */
    return destinations_parse(allowed_text(host), &rights->granted, error);
}

static int check_caller_rights(const Policy *policy, const Destination *entry, const CallerRights *rights,
                               Error *error) {
    if (policy_opens_private(policy, entry)) {
        if (is_opened(policy, &rights->granted, entry))
            return 0;
        return error_set(error, EPERM,
                         "%s is a private range, which only the admin can open: in a job file, or with "
                         "Unblock= or MaxAllow= in " SBX_HOST_CONF,
                         describe_entry(entry).text);
    }
    if (!rights->max_allow || destinations_cover(&rights->granted, entry))
        return 0;
    return error_set(error, EPERM,
                     "%s is beyond what this host lets a caller reach, which is MaxAllow=%.300s",
                     describe_entry(entry).text, rights->max_allow);
}

/* `rights` is NULL for the admin. */
static int check_entry(const Policy *policy, const Destination *entry, bool is_listed,
                       const CallerRights *rights, Error *error) {
    bool is_listed_range = is_listed && entry->kind == DESTINATION_RANGE;

    if (is_listed_range && destinations_contain(&policy->closed, entry->range))
        return error_set(error, EPERM, "%s is reserved, in AddressPool= or in Block=, and nothing opens it",
                         format_range(entry->range).text);
    if (!rights)
        return 0;
    return check_caller_rights(policy, entry, rights, error);
}

int network_check_rights(const Settings *settings, const Settings *host, bool admin, Error *error) {
    bool is_listed = settings->of[KEY_ALLOW].text;
    ON_EXIT(policy_done) Policy policy = {0};
    ON_EXIT(caller_rights_done) CallerRights rights = {0};

    int r = load_host_lists(host, &policy, error);
    if (r < 0)
        return r;
    /* A deny list gives no right to what the rest of the allowed list would reach. */
    r = destinations_parse(allowed_text(settings), &policy.allowed, error);
    if (r < 0)
        return r;
    r = caller_rights_load(host, &rights, error);
    if (r < 0)
        return r;

    DESTINATION_EACH (entry, &policy.allowed) {
        r = check_entry(&policy, entry, is_listed, admin ? NULL : &rights, error);
        if (r < 0) {
            settings_blame(settings, is_listed ? KEY_ALLOW : KEY_NETWORK, r, error);
            return error_reason(error, r, "not_allowed");
        }
    }
    return 0;
}

const char *refusal_kind_name(RefusalKind kind) {
    static const char *const names[REFUSAL_KIND_COUNT] = {
        [REFUSAL_UNLISTED] = "unlisted",
        [REFUSAL_BLOCKED] = "blocked",
        [REFUSAL_BLOCKED_ANSWER] = "blocked_answer",
        [REFUSAL_WRONG_ADDRESS] = "wrong_address",
        [REFUSAL_PROTOCOL] = "protocol",
        [REFUSAL_CONNECTIONS] = "connections",
        [REFUSAL_FORGED] = "forged",
        [REFUSAL_DENIED] = "denied",
    };
    return names[kind];
}
