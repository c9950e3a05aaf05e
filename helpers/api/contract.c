/* Routing and validating requests by sdk/openapi.yaml. */
#include "contract.h"

#include <ctype.h>
#include <strings.h>

#include "json-bounded.h"
#include "schema.h"
#include "text.h"

static json_t *contract;
static Operation operations[OPERATIONS_MAX];
static size_t operation_count;

/* An operation whose x-access is missing or misspelt is left to root. */
static Access access_from_name(const char *name) {
    static const struct {
        const char *name;
        Access access;
    } known[] = {
        {"anyone", ACCESS_ANYONE}, {"user", ACCESS_USER}, {"key", ACCESS_KEY}, {"metrics", ACCESS_METRICS}};

    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (str_equal(known[i].name, name))
            return known[i].access;
    return ACCESS_ROOT;
}

static void add_parameters(Operation *operation, const json_t *owner) {
    const json_t *parameter;
    size_t i;

    json_array_foreach (json_object_get(owner, "parameters"), i, parameter)
        json_array_append(operation->parameters, (json_t *)schema_resolve(contract, parameter));
}

static void add_operation(const char *path, const json_t *path_item, const char *method,
                          const json_t *definition) {
    const json_t *body = json_object_get(definition, "requestBody");
    const json_t *json_body = json_object_get(json_object_get(body, "content"), "application/json");
    const json_t *responses = json_object_get(definition, "responses");

    assert(operation_count < OPERATIONS_MAX);
    Operation *operation = &operations[operation_count++];
    *operation = (Operation){
        .id = json_get_text(definition, "operationId", ""),
        .path = path,
        .access = access_from_name(json_get_text(definition, "x-access", "")),
        .parameters = json_array(),
        .body_schema = json_object_get(json_body, "schema"),
        .needs_body = json_get_flag(body, "required"),
        .takes_bytes = body && !json_body,
        .status = json_object_get(responses, "201") ? 201 : 200,
    };
    for (size_t i = 0; method[i] && i + 1 < sizeof operation->method; i++)
        operation->method[i] = (char)toupper(method[i]);
    add_parameters(operation, path_item);
    add_parameters(operation, definition);
}

int contract_load(void) {
    json_t *path_item, *definition;
    const char *path, *method;

    if (contract)
        return 0;
    int r = json_parse_object(contract_text, strlen(contract_text), &contract);
    if (r < 0)
        return r;
    json_object_foreach (json_object_get(contract, "paths"), path, path_item)
        json_object_foreach (path_item, method, definition)
            if (!str_equal(method, "parameters"))
                add_operation(path, path_item, method, definition);
    return 0;
}

const Operation *contract_operations(size_t *ret_count) {
    *ret_count = operation_count;
    return operations;
}

void route_done(Route *route) {
    json_decref(route->arguments);
    *route = (Route){0};
}

const char *route_text(const Route *route, const char *name) {
    return json_get_text(route->arguments, name, NULL);
}

static const json_t *find_parameter(const Operation *operation, const char *place, const char *name) {
    bool ignores_case = str_equal(place, "header");
    const json_t *parameter;
    size_t i;

    json_array_foreach (operation->parameters, i, parameter) {
        if (!str_equal(json_get_text(parameter, "in", ""), place))
            continue;
        const char *known = json_get_text(parameter, "name", "");
        int difference = ignores_case ? strcasecmp(known, name) : strcmp(known, name);
        if (difference == 0)
            return parameter;
    }
    return NULL;
}

/* Reads the strings of an array, which have commas between them. */
static json_t *parse_list(const char *text, size_t size) {
    auto_json json_t *list = json_array();

    for (size_t start = 0; size > 0 && start <= size;) {
        const char *comma = memchr(text + start, ',', size - start);
        size_t length = comma ? (size_t)(comma - text) - start : size - start;
        if (json_array_append_new(list, json_stringn(text + start, length)) < 0)
            return NULL;
        start += length + 1;
    }
    return TAKE(list);
}

/* Reads an argument's text as the type in its schema. Returns NULL for text that cannot be a JSON string.
 * Text that is no number or boolean gives JSON's null, which the schema then refuses with the type that it
 * wants. */
static json_t *parse_argument(const json_t *schema, const char *text, size_t size) {
    if (memchr(text, '\0', size))
        return NULL;
    if (str_equal(json_get_text(schema, "type", ""), "string"))
        return json_stringn(text, size);
    if (str_equal(json_get_text(schema, "type", ""), "array"))
        return parse_list(text, size);
    /* The limit on a request's head bounds an object's size, and jansson bounds its depth. */
    if (str_equal(json_get_text(schema, "type", ""), "object"))
        return json_loadb(text, size, JSON_REJECT_DUPLICATES, NULL) ?: json_null();

    /* These are the characters of numbers, "true" and "false". They keep white space and nesting from the
     * parser. */
    for (size_t i = 0; i < size; i++)
        if (!strchr("0123456789.+-eEtrufals", text[i]))
            return json_null();
    json_t *value = json_loadb(text, size, JSON_DECODE_ANY, NULL);
    if (!value)
        return json_null();
    return value;
}

static int take_parameter(Route *route, const json_t *parameter, const char *text, size_t size, Blame *blame,
                          Error *error) {
    /* A parameter that is an object is written as JSON, and has its schema below "content". */
    const json_t *as_json = json_object_get(json_object_get(parameter, "content"), "application/json");
    const json_t *schema = schema_resolve(contract, json_object_get(as_json ?: parameter, "schema"));
    const char *name = json_get_text(parameter, "name", "");
    int r;

    auto_json json_t *value = parse_argument(schema, text, size);
    if (json_object_get(route->arguments, name))
        r = refuse(error, "bad_request", "is given twice");
    else if (!value)
        r = refuse(error, "bad_request", "must be UTF-8, with no NUL");
    else
        r = schema_check(contract, schema, value, &(Blame){0}, error);
    if (r < 0)
        return blame_member(blame, name, r);

    if (json_object_set(route->arguments, name, value) < 0)
        return error_oom(error);
    return 0;
}

int route_take_argument(Route *route, const char *place, const char *name, const char *value, size_t size,
                        Blame *blame, Error *error) {
    const json_t *parameter = find_parameter(route->operation, place, name);

    if (parameter)
        return take_parameter(route, parameter, value, size, blame, error);
    if (str_equal(place, "header"))
        return 0;
    text_escape(blame->text, sizeof blame->text, name, strlen(name));
    return refuse(error, "bad_request", "is not a parameter of this operation");
}

int route_check_required(const Route *route, Blame *blame, Error *error) {
    const json_t *parameter;
    size_t i;

    json_array_foreach (route->operation->parameters, i, parameter) {
        const char *name = json_get_text(parameter, "name", "");
        if (!json_get_flag(parameter, "required"))
            continue;
        if (json_object_get(route->arguments, name))
            continue;
        int r = refuse(error, "bad_request", "is required");
        return blame_member(blame, name, r);
    }
    return 0;
}

/* The text between two slashes of a path. In an operation's path, "{name}" stands for an argument. */
typedef struct Segment {
    const char *text;
    size_t length;
} Segment;

/* Advances *path over one segment. Returns false if it is not at a slash. */
static bool next_segment(const char **path, Segment *ret) {
    if (**path != '/')
        return false;
    ret->text = *path + 1;
    ret->length = strcspn(ret->text, "/");
    *path = ret->text + ret->length;
    return true;
}

static bool segment_matches(Segment wanted, Segment given) {
    if (wanted.text[0] == '{')
        return given.length > 0;
    return wanted.length == given.length && memcmp(wanted.text, given.text, given.length) == 0;
}

static bool path_matches(const char *pattern, const char *path) {
    Segment wanted, given;

    while (next_segment(&pattern, &wanted)) {
        if (!next_segment(&path, &given))
            return false;
        if (!segment_matches(wanted, given))
            return false;
    }
    return path[0] == '\0';
}

static int take_path_arguments(Route *route, const char *path, Blame *blame, Error *error) {
    const char *pattern = route->operation->path;
    Segment wanted, given;

    while (next_segment(&pattern, &wanted)) {
        char name[32];
        if (!next_segment(&path, &given))
            break;
        if (wanted.text[0] != '{')
            continue;
        snprintf(name, sizeof name, "%.*s", (int)(wanted.length - strlen("{}")), wanted.text + 1);
        int r = route_take_argument(route, "path", name, given.text, given.length, blame, error);
        if (r < 0)
            return r;
    }
    return 0;
}

static void add_allowed_method(Route *route, const char *method) {
    size_t used = strlen(route->allowed_methods);

    snprintf(route->allowed_methods + used, sizeof route->allowed_methods - used, "%s%s",
             used > 0 ? ", " : "", method);
}

int contract_route(const char *method, const char *path, Route *route, Blame *blame, Error *error) {
    *route = (Route){.arguments = json_object()};
    if (!route->arguments)
        return error_oom(error);

    for (size_t i = 0; i < operation_count; i++) {
        const Operation *operation = &operations[i];
        if (!path_matches(operation->path, path))
            continue;
        if (str_equal(operation->method, method)) {
            route->operation = operation;
            return take_path_arguments(route, path, blame, error);
        }
        add_allowed_method(route, operation->method);
    }
    if (route->allowed_methods[0])
        return refuse(error, "bad_method", "this path does not take that method");
    return refuse(error, "no_route", "there is no such path; GET /v1/openapi.json lists them");
}

int contract_read_body(const Operation *operation, const void *bytes, size_t size, json_t **ret, Blame *blame,
                       Error *error) {
    auto_json json_t *body = NULL;

    if (size == 0 && operation->needs_body)
        return refuse(error, "bad_request", "the request needs a body of JSON");
    if (size == 0) {
        bytes = "{}";
        size = strlen(bytes);
    }
    int r = json_parse_bounded(bytes, size, "the body", &body, error);
    if (r < 0)
        return r;

    r = schema_check(contract, operation->body_schema, body, blame, error);
    if (r < 0 && !blame->text[0])
        return error_prefix(error, r, "the body");
    if (r < 0)
        return r;
    *ret = TAKE(body);
    return 0;
}
