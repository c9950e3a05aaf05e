/* Counts, lists, restarts and removes the contexts of `eval`.
 *
 * Their names, languages, users and folders come from clients. The guest only says, at the end of a call,
 * whether the interpreter has ended. So a list of contexts holds nothing that a guest wrote. */
#include "context-table.h"

#include <limits.h>

#include "agent-features.h"
#include "agent-link.h"
#include "control-requests.h"
#include "execution-record.h"
#include "text.h"

#define DEFAULT_NAME "default"
#define DEFAULT_LANGUAGE "python"
/* The default context of any other language is called this, followed by the language. */
#define DEFAULT_PREFIX DEFAULT_NAME "-"
#define LANGUAGE_LENGTH_MAX 32

typedef struct Name {
    char text[NAME_LENGTH_MAX + 1];
} Name;

typedef struct Context {
    Name name, language;
    Name user;    /* It is empty for the sandbox's own. */
    char *folder; /* Where a new interpreter of a named context starts. NULL means the sandbox's folder. */
    usec_t started;
    bool has_run;       /* A call has reached an interpreter, so the language exists. */
    bool has_state;     /* A caller may count on the variables of an earlier call. */
    bool was_restarted; /* Since its last call began. The call's EXIT may have crossed the restart. */
} Context;

/* The oldest comes first. */
static Context contexts[CONTEXTS_MAX];
static size_t context_count;

/* Names */

static Name make_name(const char *prefix, const char *text) {
    Name name;

    snprintf(name.text, sizeof name.text, "%s%s", prefix, text);
    return name;
}

/* Returns NULL if the request names no language. */
static const char *language_asked(const json_t *request) {
    static const char *const aliases[][2] = {
        {"py", "python"},       {"python3", "python"}, {"js", "javascript"},
        {"node", "javascript"}, {"sh", "bash"},        {"shell", "bash"},
    };

    if (!json_object_get(request, "language"))
        return NULL;
    const char *language = json_get_text(request, "language", "");
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (strcasecmp(language, aliases[i][0]) == 0 || strcasecmp(language, aliases[i][1]) == 0)
            return aliases[i][1];
    return language;
}

/* Returns the language whose default context has this name, or NULL for a named context. */
static const char *language_of_default(const char *name) {
    if (str_equal(name, DEFAULT_NAME))
        return DEFAULT_LANGUAGE;
    return text_after(name, DEFAULT_PREFIX);
}

static Name name_asked(const json_t *request) {
    const char *language = language_asked(request) ?: DEFAULT_LANGUAGE;

    if (json_object_get(request, "context"))
        return make_name("", json_get_text(request, "context", ""));
    if (str_equal(language, DEFAULT_LANGUAGE))
        return make_name("", DEFAULT_NAME);
    return make_name(DEFAULT_PREFIX, language);
}

static int check_name(const char *name, Error *error) {
    if (name_valid(name))
        return 0;
    error_set(error, EINVAL, "'%.64s' is not a name for a context; " NAME_RULE, name);
    return error_reason(error, EINVAL, "bad_request");
}

static bool language_valid(const char *language) {
    return name_valid(language) && strlen(language) <= LANGUAGE_LENGTH_MAX;
}

/* The table */

static Context *find_context(const char *name) {
    for (size_t i = 0; i < context_count; i++)
        if (str_equal(contexts[i].name.text, name))
            return &contexts[i];
    return NULL;
}

/* `choices` is a request or an entry of the saved state, with `cwd` and `user` if any. It may be NULL. */
static Context *add_context(const char *name, const char *language, const json_t *choices, usec_t started) {
    const json_t *folder = json_object_get(choices, "cwd");
    const char *user = json_get_text(choices, "user", "");
    Context *context = &contexts[context_count++];
    auto_free char *path = NULL;

    *context = (Context){
        .name = make_name("", name),
        .language = make_name("", language),
        .started = started,
    };
    if (language_of_default(name))
        return context;
    if (name_valid(user))
        context->user = make_name("", user);
    if (folder && json_to_bytes(folder, &path) >= 0 && strlen(path) < PATH_MAX)
        context->folder = TAKE(path);
    return context;
}

static void remove_context(Context *context) {
    free(context->folder);
    context_count--;
    memmove(context, context + 1, (size_t)(contexts + context_count - context) * sizeof *context);
}

/* The record of a call that an older supervisor started names no context. */
static const char *context_of_call(const Channel *channel) {
    return json_get_text(execution_record(channel->execution), "context", DEFAULT_NAME);
}

static Channel *find_running_call(const char *name) {
    CHANNEL_EACH (channel)
        if (channel->kind == CHANNEL_EVAL && str_equal(context_of_call(channel), name))
            return channel;
    return NULL;
}

/* Calls */

/* The context's own language, or else the one that the call gives to a new context. */
static const char *language_of(const char *name, const json_t *request) {
    const Context *context = find_context(name);

    if (context)
        return context->language.text;
    if (language_of_default(name))
        return language_of_default(name);
    return language_asked(request) ?: DEFAULT_LANGUAGE;
}

bool context_is_busy(const json_t *request) {
    return find_running_call(name_asked(request).text) != NULL;
}

static int check_language(const char *name, const json_t *request, Error *error) {
    const char *own = language_of(name, request);
    const char *asked = language_asked(request) ?: own;

    if (!language_valid(asked))
        error_set(error, EINVAL, "'%.64s' is not a name for a language; write one such as python or bash",
                  asked);
    else if (!str_equal(asked, own))
        error_set(error, EINVAL, "the context %s runs %s; choose another name for one that runs %s", name,
                  own, asked);
    else
        return 0;
    return error_reason(error, EINVAL, "bad_request");
}

const char *context_user(const json_t *request) {
    const Context *context = find_context(name_asked(request).text);

    if (!context)
        return json_get_text(request, "user", NULL);
    return context->user.text[0] != '\0' ? context->user.text : NULL;
}

/* An interpreter takes one user's rights for good, so only a named context's first call may choose them. */
static int check_user(const char *name, const json_t *request, Error *error) {
    const char *asked = json_get_text(request, "user", "");

    if (!json_object_get(request, "user"))
        return 0;
    if (language_of_default(name))
        error_set(error, EINVAL, "a default context runs as the sandbox's user");
    else if (!name_valid(asked))
        error_set(error, EINVAL, "'%.64s' is not a name for a user", asked);
    else if (!str_equal(asked, context_user(request) ?: ""))
        error_set(error, EINVAL, "the context %s runs as another user", name);
    else
        return 0;
    return error_reason(error, EINVAL, "bad_request");
}

int contexts_check_call(const json_t *request, Error *error) {
    Name name = name_asked(request);

    int r =
        json_object_get(request, "context") ? check_name(json_get_text(request, "context", ""), error) : 0;
    if (r < 0)
        return r;
    r = check_language(name.text, request, error);
    if (r < 0)
        return r;
    r = check_user(name.text, request, error);
    if (r < 0)
        return r;
    if (!str_equal(name.text, DEFAULT_NAME)) {
        r = agent_require_feature(LINK_FEATURE_CONTEXTS, error);
        if (r < 0)
            return r;
    }

    if (find_context(name.text) || context_count < CONTEXTS_MAX)
        return 0;
    error_set(error, ERANGE, "the sandbox has its limit of %d contexts; remove one first", CONTEXTS_MAX);
    return error_reason(error, ERANGE, "over_limit");
}

void contexts_add_start_fields(const json_t *request, Fields *start) {
    Name name = name_asked(request);
    const Context *context = find_context(name.text);

    fields_add(start, "context", name.text);
    fields_add(start, "language", language_of(name.text, request));
    fields_add_number(start, "keeps_folder", !language_of_default(name.text));
    if (!context)
        return;
    fields_add(start, "context_cwd", context->folder);
    fields_add_number(start, "has_state", context->has_state);
}

const char *contexts_on_call(const json_t *request) {
    Name name = name_asked(request);
    Context *context = find_context(name.text);

    if (!context)
        context = add_context(name.text, language_of(name.text, request), request, now(CLOCK_REALTIME));
    context->was_restarted = false;
    return context->name.text;
}

void contexts_on_exit(const Channel *channel, const Frame *exit) {
    Context *context = find_context(context_of_call(channel));

    /* The context was removed during the call. */
    if (!context)
        return;
    /* No interpreter has started, so a mistyped language must not keep the name. */
    if (frame_field(exit, "error", NULL)) {
        if (!context->has_run)
            remove_context(context);
        return;
    }
    context->has_run = true;
    context->has_state = !frame_number(exit, "lost", 0) && !context->was_restarted;
}

/* Requests */

static json_t *describe_context(const Context *context) {
    /* clang-format off */
    return json_pack("{s:s,s:s,s:o?,s:I}",
        "name", context->name.text,
        "language", context->language.text,
        "cwd", context->folder ? json_bytes(context->folder) : NULL,
        "started_usec", (json_int_t)context->started);
    /* clang-format on */
}

static json_t *describe_with_call(const Context *context) {
    const Channel *call = find_running_call(context->name.text);
    json_t *id = call ? json_object_get(execution_record(call->execution), "id") : NULL;
    json_t *entry = describe_context(context);

    json_object_set(entry, "execution", id ?: json_null());
    return entry;
}

int contexts_handle_list(Client *client, const json_t *request, Error *error) {
    json_t *list = json_array();

    for (size_t i = 0; i < context_count; i++)
        json_array_append_new(list, describe_with_call(&contexts[i]));
    control_reply(client, json_pack("{s:o}", "contexts", list));
    return 0;
}

/* Ends the interpreter of the context that the request names, and any call that it runs. */
static int close_interpreter(const json_t *request, Error *error) {
    const char *name = json_get_text(request, "context", "");
    Fields order = {0};

    int r = agent_require_feature(LINK_FEATURE_CONTEXTS, error);
    if (r < 0)
        return r;
    r = check_name(name, error);
    if (r < 0)
        return r;
    if (!find_context(name))
        return 0;

    fields_add(&order, "context", name);
    agent_send_fields(FRAME_KILL, 0, &order);
    Channel *call = find_running_call(name);
    if (call)
        channel_kill(call, outcome_aborted());
    return 0;
}

int contexts_handle_restart(Client *client, const json_t *request, Error *error) {
    const char *name = json_get_text(request, "context", "");

    int r = close_interpreter(request, error);
    if (r < 0)
        return r;
    Context *context = find_context(name);
    /* To a caller, the default context is there before its first call. */
    if (!context && str_equal(name, DEFAULT_NAME) && context_count < CONTEXTS_MAX)
        context = add_context(name, DEFAULT_LANGUAGE, NULL, 0);
    if (!context) {
        error_set(error, ENOENT, "the sandbox has no context %s", name);
        return error_reason(error, ENOENT, "no_context");
    }

    context->has_state = false;
    context->was_restarted = true;
    context->started = now(CLOCK_REALTIME);
    control_reply(client, describe_with_call(context));
    return 0;
}

int contexts_handle_remove(Client *client, const json_t *request, Error *error) {
    const char *name = json_get_text(request, "context", "");

    int r = close_interpreter(request, error);
    if (r < 0)
        return r;
    Context *context = find_context(name);
    if (context)
        remove_context(context);
    control_reply(client, json_pack("{s:s,s:b}", "name", name, "removed", context != NULL));
    return 0;
}

/* The saved supervisor state */

json_t *contexts_save(void) {
    json_t *list = json_array();

    for (size_t i = 0; i < context_count; i++) {
        json_t *entry = describe_context(&contexts[i]);

        json_object_set_new(entry, "has_state", json_boolean(contexts[i].has_state));
        if (contexts[i].user.text[0] != '\0')
            json_object_set_new(entry, "user", json_string(contexts[i].user.text));
        json_array_append_new(list, entry);
    }
    return list;
}

/* The saved state may be a user's own bytes, so it gets the checks that a request does. */
static void restore_context(const json_t *saved) {
    const char *name = json_get_text(saved, "name", ""), *language = json_get_text(saved, "language", "");

    if (!name_valid(name) || !language_valid(language) || find_context(name) || context_count == CONTEXTS_MAX)
        return;
    Context *context = add_context(name, language, saved, json_get_number(saved, "started_usec", 0));
    context->has_run = true;
    context->has_state = json_get_flag(saved, "has_state");
}

void contexts_restore(const json_t *saved) {
    contexts_done();
    for (size_t i = 0; i < json_array_size(saved); i++)
        restore_context(json_array_get(saved, i));
}

void contexts_done(void) {
    while (context_count > 0)
        remove_context(&contexts[context_count - 1]);
}
