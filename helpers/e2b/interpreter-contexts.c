/* Each context is a named context of sbx's, so the supervisor keeps all of its state, and this front none.
 *
 * The default ones are named contexts too. Unlike sbx's own, they must keep their folder and run as root. */
#include "interpreter-contexts.h"

#include <ctype.h>
#include <limits.h>

#include "members.h"
#include "service-contexts.h"

#define ID_PREFIX "e2b-"
#define DEFAULT_PREFIX ID_PREFIX "default-"
#define ID_RANDOM_LENGTH 24
#define LANGUAGE_LENGTH_MAX 32
#define PYTHON "python"
#define HOME_FOLDER "/home/user"
#define CONTEXT_USER "root"
#define COMPLAINT_SIZE_MAX 512
/* This is more than a sandbox can have. */
#define CONTEXTS_IN_A_PAGE 100

/* E2B lists these from the start. Here each gets its interpreter with its first cell. */
static const char *const listed_languages[] = {PYTHON, "javascript"};

/* Requests */

/* An empty text counts as left out. */
static int read_text(const json_t *body, const char *name, const char **text, Error *error) {
    int r = member_text(body, name, text, error);

    if (*text && str_equal(*text, ""))
        *text = NULL;
    return r;
}

/* Gives one spelling for each language, because the spelling names the language's default context. */
static int read_language(const json_t *body, CodeContext *context, Error *error) {
    static const char *const aliases[][2] = {
        {"py", PYTHON}, {"python3", PYTHON}, {"js", "javascript"}, {"node", "javascript"},
        {"sh", "bash"}, {"shell", "bash"},   {"ts", "typescript"},
    };
    const char *given = NULL;

    int r = read_text(body, "language", &given, error);
    if (r < 0)
        return r;
    auto_free char *copy = strdup(given ?: PYTHON);
    if (!copy)
        return error_oom(error);
    for (char *letter = copy; *letter != '\0'; letter++)
        *letter = (char)tolower((unsigned char)*letter);

    const char *language = text_trim(copy);
    if (!name_valid(language) || strlen(language) > LANGUAGE_LENGTH_MAX)
        return refuse(error, "bad_request",
                      "'%.64s' is not a name for a language; write one such as python or bash", language);
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (str_equal(language, aliases[i][0]))
            language = aliases[i][1];
    snprintf(context->language, sizeof context->language, "%s", language);
    return 0;
}

/* Finding */

/* Gives an array of sbx's descriptions, oldest first. It has the contexts of sbx's own clients too. */
static int list_all(Call *call, json_t **ret, Error *error) {
    auto_json json_t *page = NULL;

    int r =
        context_list(&call->request, call->sandbox.id, &(Page){.limit = CONTEXTS_IN_A_PAGE}, &page, error);
    if (r < 0)
        return r;
    return description_return(json_incref(json_object_get(page, "data")), ret, error);
}

static const char *language_if_listed_default(const char *id) {
    const char *language = text_after(id, DEFAULT_PREFIX) ?: "";

    for (size_t i = 0; i < COUNT_OF(listed_languages); i++)
        if (str_equal(language, listed_languages[i]))
            return listed_languages[i];
    return NULL;
}

/* Fills in the rest of a context whose id is set, if it exists. */
static int look_up(Call *call, CodeContext *context, Error *error) {
    auto_json json_t *all = NULL;
    const json_t *each;
    size_t i;

    int r = list_all(call, &all, error);
    if (r < 0)
        return r;
    json_array_foreach (all, i, each) {
        if (!str_equal(json_get_text(each, "id", ""), context->id))
            continue;
        snprintf(context->language, sizeof context->language, "%s", json_get_text(each, "language", ""));
        context->exists = true;
        context->is_busy = json_get_text(each, "execution", NULL) != NULL;
    }
    return 0;
}

/* The traffic token is enough for this, so it must not reach the contexts of sbx's own clients. */
static int find_by_id(Call *call, const char *given, CodeContext *ret, Error *error) {
    const char *id = str_equal(given, "default") ? DEFAULT_PREFIX PYTHON : given;
    const char *default_language = language_if_listed_default(id);
    CodeContext context = {0};

    if (name_valid(id) && text_after(id, ID_PREFIX)) {
        snprintf(context.id, sizeof context.id, "%s", id);
        snprintf(context.language, sizeof context.language, "%s", default_language ?: "");
        int r = look_up(call, &context, error);
        if (r < 0)
            return r;
    }
    if (!context.exists && !default_language)
        return refuse(error, "no_context", "Context %.64s not found", given);
    *ret = context;
    return 0;
}

/* Starting */

/* The last of these lets Python find what `pip install` has put in the usual user's home, since root's is
 * another. On E2B, pip writes to /usr/local for every user. */
static json_t *variables_for_python(void) {
    return json_pack("{s:s,s:s,s:s}", "SBX_EVAL_FULL_DATA", "1", "SBX_EVAL_SHOW_SAVED_IMAGES", "1",
                     "PYTHONUSERBASE", HOME_FOLDER "/.local");
}

json_t *code_context_order(const Call *call, const CodeContext *context, json_t *code, json_t *variables) {
    json_t *environment = str_equal(context->language, PYTHON) ? variables_for_python() : json_object();

    json_object_update(environment, call->sandbox.variables);
    json_object_update(environment, variables);
    /* clang-format off */
    return json_pack("{s:O,s:s,s:s,s:s,s:s*,s:o,s:b,s:b}",
        "code", code,
        "context", context->id,
        "language", context->language,
        "user", CONTEXT_USER,
        "cwd", context->exists ? NULL : HOME_FOLDER,
        "env", environment,
        "lossless", true,
        "tied", true);
    /* clang-format on */
}

/* An interpreter that cannot start says why on standard error, or else the outcome does. */
static int explain_failed_start(Watch *watch, const json_t *ended, Error *error) {
    const json_t *traceback = json_object_get(json_object_get(ended, "eval"), "traceback");
    const char *cause = json_get_text(json_object_get(ended, "outcome"), "message", "");
    char printed[COMPLAINT_SIZE_MAX + 1] = "";
    uint64_t dropped;

    ssize_t n = watch_read(watch, STREAM_ERR, printed, COMPLAINT_SIZE_MAX, &dropped, error);
    if (n < 0)
        return (int)n;
    for (char *end = printed; (end = strchr(end, '\n'));)
        *end = ' ';
    if (n > 0)
        cause = text_trim(printed);
    return refuse(error, "bad_request", "%s", json_get_text(traceback, "message", cause));
}

/* Returns 1 if the cell has failed, with the cause in the error. */
static int run_empty_cell(Call *call, const json_t *order, Error *error) {
    auto_json json_t *started = NULL, *ended = NULL;
    ON_EXIT(watch_done) Watch watch = {0};

    int r = execution_start_eval(&call->request, call->sandbox.id, order, &started, error);
    if (r < 0)
        return r;
    r = execution_watch_started(&call->request, started, &watch, error);
    if (r < 0)
        return r;
    r = watch_wait_for_end(&watch, FOREVER, error);
    if (r < 0)
        return r;
    r = execution_describe_fully(&call->request, watch.record, &ended, error);
    if (r < 0)
        return r;

    Outcome outcome = outcome_from_json(json_object_get(ended, "outcome"));
    if (outcome.status == STATUS_VANISHED)
        return client_gone(error);
    if (outcome.status == STATUS_EXITED && outcome.exit_code == 0)
        return 0;
    (void)explain_failed_start(&watch, ended, error);
    return 1;
}

/* sbx starts a context with its first call. An empty cell shows whether the language and the folder exist. */
static int start_context(Call *call, CodeContext *context, const char *folder, Error *error) {
    auto_json json_t *no_code = json_string("");
    auto_json json_t *order = code_context_order(call, context, no_code, NULL);

    if (json_object_set_new(order, "cwd", json_string(folder)) < 0)
        return error_oom(error);
    int r = run_empty_cell(call, order, error);
    if (r == 0) {
        context->exists = true;
        return 0;
    }
    /* A client that has hung up never learns the id of its new context, so nobody else would remove that. */
    bool is_abandoned = r == -EINTR && !text_after(context->id, DEFAULT_PREFIX);
    if (r > 0 || is_abandoned) {
        client_set_interrupt(-1);
        (void)context_remove(&call->request, (ContextId){call->sandbox.id, context->id}, &(Error){0});
    }
    if (r < 0)
        return r;
    return error_prefix(error, EINVAL, "cannot start a context for %s in %.200s", context->language, folder);
}

static int find_default(Call *call, const json_t *body, CodeContext *ret, Error *error) {
    CodeContext context = {0};

    int r = read_language(body, &context, error);
    if (r < 0)
        return r;
    snprintf(context.id, sizeof context.id, DEFAULT_PREFIX "%.*s", LANGUAGE_LENGTH_MAX, context.language);
    r = look_up(call, &context, error);
    if (r < 0)
        return r;
    /* A language that the sandbox lacks must be refused before the reply has begun. The usual first call is
     * in Python, and is spared this step. */
    if (!context.exists && !str_equal(context.language, PYTHON)) {
        r = start_context(call, &context, HOME_FOLDER, error);
        if (r < 0)
            return r;
    }
    *ret = context;
    return 0;
}

int code_context_choose(Call *call, const json_t *body, CodeContext *ret, Error *error) {
    const char *id = NULL;

    int r = read_text(body, "context_id", &id, error);
    if (r < 0)
        return r;
    if (!id)
        return find_default(call, body, ret, error);
    if (json_string_length(json_object_get(body, "language")) > 0)
        return refuse(error, "bad_request", "Only one of context_id or language can be provided");
    return find_by_id(call, id, ret, error);
}

/* Handlers */

static json_t *describe(const char *id, const char *language, const char *folder) {
    return json_pack("{s:s,s:s,s:s}", "id", id, "language", language, "cwd", folder);
}

static int read_folder(const json_t *body, char **ret, Error *error) {
    const char *given = NULL;

    int r = read_text(body, "cwd", &given, error);
    if (r < 0)
        return r;
    if (!given || str_equal(given, "~"))
        given = HOME_FOLDER;
    given = text_after(given, "~/") ?: given;

    auto_free char *folder = text_format("%s%s", given[0] == '/' ? "" : HOME_FOLDER "/", given);
    if (!folder)
        return error_oom(error);
    if (strlen(folder) >= PATH_MAX)
        return refuse(error, "bad_request", "cwd must be shorter than %d bytes", PATH_MAX);
    *ret = TAKE(folder);
    return 0;
}

int interpreter_create_context(Call *call, Error *error) {
    CodeContext context = {.id = ID_PREFIX};
    auto_json json_t *body = NULL;
    auto_free char *folder = NULL;

    int r = call_read_json(call, &body, error);
    if (r < 0)
        return r;
    r = read_language(body, &context, error);
    if (r < 0)
        return r;
    r = read_folder(body, &folder, error);
    if (r < 0)
        return r;
    r = text_random(context.id + strlen(ID_PREFIX), ID_RANDOM_LENGTH + 1);
    if (r < 0)
        return error_system(error, r, "cannot make an id");
    r = start_context(call, &context, folder, error);
    if (r < 0)
        return r;
    return call_reply_json(call, 200, describe(context.id, context.language, folder), error);
}

int interpreter_list_contexts(Call *call, Error *error) {
    auto_json json_t *all = NULL;
    const json_t *each;
    size_t i;

    int r = list_all(call, &all, error);
    if (r < 0)
        return r;

    json_t *list = json_array();
    for (i = 0; i < COUNT_OF(listed_languages); i++) {
        char id[NAME_LENGTH_MAX + 1];

        snprintf(id, sizeof id, DEFAULT_PREFIX "%s", listed_languages[i]);
        json_array_append_new(list, describe(id, listed_languages[i], HOME_FOLDER));
    }
    json_array_foreach (all, i, each) {
        const char *id = json_get_text(each, "id", "");

        if (!text_after(id, ID_PREFIX) || language_if_listed_default(id))
            continue;
        json_array_append_new(
            list, describe(id, json_get_text(each, "language", ""), json_get_text(each, "cwd", HOME_FOLDER)));
    }
    return call_reply_json(call, 200, list, error);
}

int interpreter_restart_context(Call *call, Error *error) {
    auto_json json_t *restarted = NULL;
    CodeContext context = {0};

    int r = find_by_id(call, call_argument(call, "context"), &context, error);
    if (r < 0)
        return r;
    if (context.exists) {
        r = context_restart(&call->request, (ContextId){call->sandbox.id, context.id}, &restarted, error);
        if (r < 0)
            return r;
    }
    return call_reply_json(call, 200, json_object(), error);
}

int interpreter_remove_context(Call *call, Error *error) {
    CodeContext context = {0};

    int r = find_by_id(call, call_argument(call, "context"), &context, error);
    if (r < 0)
        return r;
    r = context_remove(&call->request, (ContextId){call->sandbox.id, context.id}, error);
    if (r < 0)
        return r;
    return call_reply_json(call, 200, json_object(), error);
}
