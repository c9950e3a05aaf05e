/* Holding an order to the caller's own ceilings, networks and data sources. */
#include "rights.h"

#include "destination.h"
#include "format.h"
#include "grants.h"
#include "image.h"
#include "network.h"
#include "order.h"
#include "paths.h"
#include "port-mapping.h"
#include "tenant-images.h"
#include "volume-order.h"

/* A number in an order that has a ceiling. The caller's right is the member's name after "max_". */
typedef struct Amount {
    Key key;
    Key host_ceiling;
    Formatted (*format)(uint64_t);
    bool set_by_snapshot; /* A clone has its snapshot's value, so it must get no default. */
    bool set_by_worker;   /* A task's worker chooses the value, so the task must get no default. */
} Amount;

static const Amount vcpus = {KEY_VCPUS, KEY_MAX_VCPUS, format_milli, .set_by_snapshot = true};
static const Amount memory = {KEY_MEMORY, KEY_MAX_MEMORY, format_size, .set_by_snapshot = true};
static const Amount disk = {KEY_DISK, KEY_MAX_DISK, format_size, .set_by_snapshot = true};
static const Amount timeout = {KEY_TIMEOUT, KEY_MAX_TIMEOUT, format_time};
static const Amount ttl = {KEY_TTL, KEY_MAX_TTL, format_time, .set_by_worker = true};
static const Amount *const amounts[] = {&vcpus, &memory, &disk, &timeout, &ttl};

/* A local user has no ceilings but the host's. A key that lacks a ceiling is allowed nothing. */
static uint64_t caller_ceiling(const Caller *caller, const Amount *amount) {
    char name[32];

    snprintf(name, sizeof name, "max_%s", order_member(amount->key));
    return order_convert(json_object_get(caller->rights, name), amount->key, caller->is_user ? FOREVER : 0);
}

uint64_t rights_ceiling(const Request *request, Key key) {
    return caller_ceiling(&request->caller, &(Amount){.key = key});
}

static int check_amount(Request *request, const json_t *order, const Amount *amount, Error *error) {
    uint64_t ceiling = caller_ceiling(&request->caller, amount);

    if (order_get(order, amount->key, 0) <= ceiling)
        return 0;
    int r = refuse(error, "over_limit", "is above this key's ceiling of %s", amount->format(ceiling).text);
    return blame_member(&request->blame, order_member(amount->key), r);
}

int rights_check_timeout(Request *request, const json_t *order, Error *error) {
    return check_amount(request, order, &timeout, error);
}

usec_t rights_latest_start(const Request *request, usec_t duration) {
    usec_t started = json_get_number(request->target.row, "started", 0);
    usec_t end = usec_add(started, caller_ceiling(&request->caller, &ttl));

    return end - MIN(end, duration);
}

/* A command with a timeout keeps its sandbox alive beyond a default TTL. Without this check, one command
 * after another could keep it alive for ever. */
int rights_check_age(Request *request, usec_t more, const char *member, Error *error) {
    if (now(CLOCK_REALTIME) <= rights_latest_start(request, more))
        return 0;
    /* A wake starts the sandbox's life anew. If one fails or is still under way, that is the answer. */
    int r = target_connect(request, error);
    if (r == -EREMOTE || r == -EAGAIN)
        return r;
    *error = (Error){0};
    if (now(CLOCK_REALTIME) <= rights_latest_start(request, more))
        return 0;
    r = refuse(error, "over_limit", "would take the sandbox past this key's ceiling of %s; start a new one",
               format_time(caller_ceiling(&request->caller, &ttl)).text);
    return blame_member(&request->blame, member, r);
}

/* The memory that the order's image asks for, or 0. */
static uint64_t image_memory(const Settings *host, const json_t *order) {
    const char *name = json_get_text(order, "image", host->of[KEY_IMAGE].text);
    ON_EXIT(image_done) Image image = {0};

    (void)image_open(SBX_IMAGES_DIR, name, NULL, &image, &(Error){0});
    return image.memory;
}

/* The value that the host would choose for an order that leaves the amount out. */
static uint64_t host_default(const Settings *host, const json_t *order, const Amount *amount) {
    const Setting *setting = &host->of[amount->key];
    uint64_t number = setting->number;

    if (amount->key == KEY_MEMORY && !setting->origin) {
        uint64_t wanted = image_memory(host, order);
        number = MAX(number, wanted);
    }
    return MIN(number, host->of[amount->host_ceiling].number);
}

/* `of_image` has the sizes that a built image asks for. */
static void fill_in_default(const Request *request, json_t *order, const Amount *amount,
                            const Settings *of_image, bool is_task) {
    if (json_object_get(order, order_member(amount->key)))
        return;
    if (amount->set_by_worker && is_task)
        return;
    if (amount->set_by_snapshot && json_object_get(order, "snapshot"))
        return;

    uint64_t usual = host_default(&request->service->host, order, amount);
    if (of_image->of[amount->key].text)
        usual =
            MIN(of_image->of[amount->key].number, service_setting(request->service, amount->host_ceiling));
    uint64_t ceiling = caller_ceiling(&request->caller, amount);
    ceiling = MIN(ceiling, ORDER_TIME_MAX);
    if (is_task || usual > ceiling)
        order_set(order, amount->key, MIN(usual, ceiling));
}

/* The host's default network is meant for its local users, so an order that asks for none must say "none". */
static int turn_off_default_network(json_t *order, Error *error) {
    if (json_object_get(order, "snapshot"))
        return 0;
    if (json_object_get(order, "network"))
        return 0;
    if (json_array_size(json_object_get(order, "allow")) > 0)
        return 0;
    if (json_object_set_new(order, "network", json_string("none")) < 0)
        return error_oom(error);
    return 0;
}

/* Gives NULL only for an empty list, so that running out of memory cannot skip a check. */
static int join_list(const json_t *object, const char *member, char **ret, Error *error) {
    const json_t *list = json_object_get(object, member);

    *ret = order_join(list);
    if (!*ret && json_array_size(list) > 0)
        return error_oom(error);
    return 0;
}

static int check_destinations(Request *request, const Buffer *wanted, bool is_listed, Error *error) {
    ON_EXIT(buffer_done) Buffer allowed = {0};
    ON_EXIT(policy_done) Policy policy = {0};
    auto_free char *rights = NULL;

    int r = join_list(request->caller.rights, "allow", &rights, error);
    if (r < 0)
        return r;
    r = destinations_parse(rights, &allowed, error);
    if (r < 0)
        return r;
    r = policy_load(&request->service->host, &policy, error);
    if (r < 0)
        return r;

    DESTINATION_EACH (each, wanted) {
        if (policy_covers(&policy, &allowed, each))
            continue;
        r = refuse(error, "not_allowed", "this key may not reach %s; it may reach %.600s",
                   is_listed ? format_destination(each).text : "the whole internet", rights ?: "no network");
        return blame_member(&request->blame, is_listed ? "allow" : "network", r);
    }
    return 0;
}

int rights_check_network(Request *request, const json_t *order, Error *error) {
    const char *network = json_get_text(order, "network", "");
    ON_EXIT(buffer_done) Buffer wanted = {0};
    auto_free char *listed = NULL;

    int r = join_list(order, "allow", &listed, error);
    if (r < 0)
        return r;
    if (listed && str_equal(network, "none")) {
        r = refuse(error, "bad_request", "has nothing to allow while network is none");
        return blame_member(&request->blame, "allow", r);
    }

    const char *destinations = listed;
    if (!listed && str_equal(network, "public"))
        destinations = PRESET_PUBLIC;
    r = destinations_parse(destinations, &wanted, error);
    if (r < 0) {
        error_reason(error, r, "bad_request");
        return blame_member(&request->blame, listed ? "allow" : "network", r);
    }

    /* A local user may have any network that `sbxctl run` would give them. The host checks that when the
     * worker starts the sandbox, since the worker has no more rights than a local user. */
    if (request->caller.is_user || buffer_size(&wanted) == 0)
        return 0;
    return check_destinations(request, &wanted, listed != NULL, error);
}

/* An empty list reaches nothing, but it still gives the guest a device and a proxy to attack. */
static int check_device(Request *request, const json_t *order, Error *error) {
    if (request->caller.is_user || json_array_size(json_object_get(order, "allow")) == 0)
        return 0;
    if (json_array_size(json_object_get(request->caller.rights, "allow")) > 0)
        return 0;
    int r = refuse(error, "not_allowed", "this key may have no network");
    return blame_member(&request->blame, "allow", r);
}

/* The sandbox will belong to sbx-api, so the host's own check would not be made against this user. */
static int check_grants_of_user(uid_t uid, const char *wanted, Error *error) {
    ON_EXIT(settings_done) Settings settings = {0};

    int r = settings_set(&settings, KEY_GRANT, wanted, NULL, error);
    if (r < 0)
        return error_reason(error, r, "bad_request");
    r = grants_check(&settings, uid, error);
    if (r < 0)
        return error_reason(error, r, "bad_request");
    return 0;
}

static int check_grants_of_key(Request *request, const json_t *wanted, Error *error) {
    auto_strv char **allowed = NULL;
    const json_t *name;
    size_t i;

    /* A failure leaves the list short, which can only cause a refusal. */
    (void)json_to_strv(json_object_get(request->caller.rights, "grants"), &allowed);
    json_array_foreach (wanted, i, name) {
        if (grants_include(allowed, json_string_value(name)))
            continue;
        int r = refuse(error, "not_allowed", "this key may not grant the source %s", json_string_value(name));
        return blame_member(&request->blame, "grants", r);
    }
    return 0;
}

static int check_grants(Request *request, const json_t *order, Error *error) {
    auto_free char *wanted = NULL;

    int r = join_list(order, "grants", &wanted, error);
    if (r < 0)
        return r;
    if (!wanted)
        return 0;
    if (request->caller.is_user)
        return check_grants_of_user(request->caller.uid, wanted, error);
    return check_grants_of_key(request, json_object_get(order, "grants"), error);
}

/* The host then applies its own MaxPublish=, as to any user. */
static int check_published_ports(Request *request, const json_t *order, Error *error) {
    auto_free char *wanted = NULL,
                   *bounds = order_join(json_object_get(request->caller.rights, "max_publish"));
    PortMappings ports;

    int r = join_list(order, "publish", &wanted, error);
    if (r < 0)
        return r;
    r = parse_published_ports(wanted, &ports, error);
    if (r < 0)
        return blame_member(&request->blame, "publish", error_reason(error, r, "bad_request"));

    for (size_t i = 0; i < ports.count; i++) {
        if (publish_bounds_include(bounds, &ports.of[i]))
            continue;
        r = refuse(error, "not_allowed", "this key may not publish %s; it may publish %.600s",
                   format_host_side(&ports.of[i]).text, bounds ?: "no port");
        return blame_member(&request->blame, "publish", r);
    }
    return 0;
}

static int apply(Request *request, json_t *order, bool is_task, Error *error) {
    ON_EXIT(settings_done) Settings of_image = {0};

    int r = tenant_image_resolve_order(request, order, &of_image, error);
    if (r < 0)
        return r;
    r = volume_order_resolve(request, order, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < COUNT_OF(amounts); i++) {
        r = check_amount(request, order, amounts[i], error);
        if (r < 0)
            return r;
        fill_in_default(request, order, amounts[i], &of_image, is_task);
    }
    if (is_task && !json_object_get(order, "image"))
        json_object_set_new(order, "image", json_string(request->service->host.of[KEY_IMAGE].text));

    r = turn_off_default_network(order, error);
    if (r < 0)
        return r;
    r = rights_check_network(request, order, error);
    if (r < 0)
        return r;
    r = check_device(request, order, error);
    if (r < 0)
        return r;
    r = check_published_ports(request, order, error);
    if (r < 0)
        return r;
    return check_grants(request, order, error);
}

int rights_apply_to_sandbox(Request *request, json_t *order, Error *error) {
    return apply(request, order, false, error);
}

int rights_apply_to_task(Request *request, json_t *order, Error *error) {
    return apply(request, order, true, error);
}
