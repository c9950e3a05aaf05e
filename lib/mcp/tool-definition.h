/* How a tool is described. Its JSON Schemas and the check of its arguments both come from this description,
 * so they cannot differ. */
#pragma once

#include "json.h"

typedef struct ToolCall ToolCall;

typedef enum MemberType {
    MEMBER_TEXT,   /* The protocol lets no string with a NUL through. */
    MEMBER_NUMBER, /* A whole number. As an argument it is at least 1. */
    MEMBER_FLAG,
    MEMBER_VALUES, /* An array of anything. */
} MemberType;

typedef struct Member {
    const char *name;
    MemberType type;
    const char *description; /* It may be NULL. */
    bool is_required;
} Member;

typedef enum ToolTrait {
    TOOL_READS_ONLY = 1 << 0,
    TOOL_DESTROYS = 1 << 1,
    TOOL_IS_IDEMPOTENT = 1 << 2,
    TOOL_REACHES_OUT = 1 << 3, /* It may reach something outside the sandbox, if the user has allowed that. */
} ToolTrait;

#define TOOL_MEMBERS_MAX 5

typedef struct Tool {
    const char *name;
    const char *description;
    /* Each list ends with a member that has no name. Every result may also have the member `note`. */
    Member arguments[TOOL_MEMBERS_MAX + 1];
    Member results[TOOL_MEMBERS_MAX + 1];
    ToolTrait traits;
    /* The arguments have been checked. A failure is worded by tool_explain_failure(). */
    int (*run)(ToolCall *call, Error *error);
} Tool;

/* Returns the specification's Tool object. */
json_t *tool_to_json(const Tool *tool);

/* Gives the arguments without those that are null, and with every number as an integer. */
int tool_check_arguments(const Tool *tool, const json_t *arguments, json_t **ret, Error *error);

/* For a call that the model has got wrong. Returns -EINVAL. */
int tool_refuse(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);
