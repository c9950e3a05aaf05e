#include "tool-definition.h"

#include <stdarg.h>

#define NUMBER_MAX 1000000000

#define MEMBER_EACH(member, list) for (const Member *(member) = (list); (member)->name; (member)++)

static const struct {
    const char *in_schema;
    const char *for_model;
} type_names[] = {
    [MEMBER_TEXT] = {"string", "a string"},
    [MEMBER_NUMBER] = {"integer", "a whole number from 1 to 1000000000"},
    [MEMBER_FLAG] = {"boolean", "true or false"},
    [MEMBER_VALUES] = {"array", "an array"},
};

int tool_refuse(Error *error, const char *format, ...) {
    char text[sizeof error->message];
    va_list values;

    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    *error = (Error){0};
    error_set(error, EINVAL, "%s", text);
    return error_reason(error, EINVAL, "bad_argument");
}

static json_t *member_to_json(const Member *member) {
    /* Several models' APIs refuse an array whose items are not described. */
    json_t *items = member->type == MEMBER_VALUES ? json_object() : NULL;

    return json_pack("{s:s,s:o*,s:s*}", "type", type_names[member->type].in_schema, "items", items,
                     "description", member->description);
}

static json_t *members_to_schema(const Member *members) {
    auto_json json_t *properties = json_object(), *required = json_array();

    MEMBER_EACH(member, members) {
        if (json_object_set_new(properties, member->name, member_to_json(member)) < 0)
            return NULL;
        if (member->is_required && json_array_append_new(required, json_string(member->name)) < 0)
            return NULL;
    }
    return json_pack("{s:s,s:O,s:O*}", "type", "object", "properties", properties, "required",
                     json_array_size(required) > 0 ? required : NULL);
}

static json_t *describe_traits(ToolTrait traits) {
    bool reaches_out = traits & TOOL_REACHES_OUT;

    /* The other two hints mean nothing for a tool that only reads. */
    if (traits & TOOL_READS_ONLY)
        return json_pack("{s:b,s:b}", "readOnlyHint", true, "openWorldHint", reaches_out);
    return json_pack("{s:b,s:b,s:b,s:b}", "readOnlyHint", false, "destructiveHint", traits & TOOL_DESTROYS,
                     "idempotentHint", traits & TOOL_IS_IDEMPOTENT, "openWorldHint", reaches_out);
}

json_t *tool_to_json(const Tool *tool) {
    auto_json json_t *results = members_to_schema(tool->results);

    json_t *note = member_to_json(&(Member){.type = MEMBER_TEXT});
    if (json_object_set_new(json_object_get(results, "properties"), "note", note) < 0)
        return NULL;
    return json_pack("{s:s,s:s,s:o,s:O,s:o}", "name", tool->name, "description", tool->description,
                     "inputSchema", members_to_schema(tool->arguments), "outputSchema", results,
                     "annotations", describe_traits(tool->traits));
}

/* JSON Schema counts 5.0 as an integer. */
static bool is_whole_number(const json_t *value) {
    double number = json_number_value(value);

    if (number < 1 || number > NUMBER_MAX)
        return false;
    return number <= (double)(json_int_t)number;
}

static bool has_type(const json_t *value, MemberType type) {
    switch (type) {
    case MEMBER_TEXT:
        return json_is_string(value);
    case MEMBER_NUMBER:
        return is_whole_number(value);
    case MEMBER_FLAG:
        return json_is_boolean(value);
    case MEMBER_VALUES:
        return json_is_array(value);
    }
    return false;
}

static bool takes_argument(const Tool *tool, const char *name) {
    MEMBER_EACH(member, tool->arguments)
    if (str_equal(member->name, name))
        return true;
    return false;
}

static int refuse_unknown_argument(const Tool *tool, const char *name, Error *error) {
    char known[256] = "";

    MEMBER_EACH(member, tool->arguments) {
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used > 0 ? ", " : "", member->name);
    }
    return tool_refuse(error, "%s has no argument '%.64s'; it takes only %s", tool->name, name, known);
}

static int copy_argument(const Member *member, json_t *value, json_t *checked, Error *error) {
    if (!value || json_is_null(value))
        return member->is_required ? tool_refuse(error, "the argument %s is required", member->name) : 0;
    if (!has_type(value, member->type))
        return tool_refuse(error, "the argument %s must be %s", member->name,
                           type_names[member->type].for_model);

    json_t *copy = member->type == MEMBER_NUMBER ? json_integer((json_int_t)json_number_value(value))
                                                 : json_incref(value);
    if (json_object_set_new(checked, member->name, copy) < 0)
        return error_oom(error);
    return 0;
}

int tool_check_arguments(const Tool *tool, const json_t *arguments, json_t **ret, Error *error) {
    auto_json json_t *checked = json_object();
    const char *name;
    json_t *value;

    if (!checked)
        return error_oom(error);
    json_object_foreach ((json_t *)arguments, name, value)
        if (!takes_argument(tool, name))
            return refuse_unknown_argument(tool, name, error);
    MEMBER_EACH(member, tool->arguments) {
        int r = copy_argument(member, json_object_get(arguments, member->name), checked, error);
        if (r < 0)
            return r;
    }
    *ret = TAKE(checked);
    return 0;
}
