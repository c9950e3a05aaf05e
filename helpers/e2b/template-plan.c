#include "template-plan.h"

#include <ctype.h>

#include "format.h"
#include "refusal.h"
#include "template-word.h"
#include "text-hash.h"
#include "text.h"

/* The container's /dev is in RAM, so a mount point there leaves nothing in the image. */
#define STEP_FOLDER "/dev/e2b"
#define ROOT "'root'"
#define DEFAULT_USER "'user'"
#define TITLE_MAX 300

/* Runs a command as E2B does, in a login shell. Debian's /etc/profile replaces PATH, so the image's is put
 * back. The arguments are that PATH, the assignments of the steps, and the command. */
#define LAUNCHER                                                                                             \
    "e2b_shell=/bin/bash\n"                                                                                  \
    "[ -x $e2b_shell ] || e2b_shell=/bin/sh\n"                                                               \
    "exec $e2b_shell -l -c 'case $PATH in *\"$1\"*) ;; *) PATH=$1:$PATH ;; esac; "                           \
    "export USER=\"${USER:-$(id -un)}\"; eval \"$2\"; eval \"set --; $3\"' $e2b_shell \"$PATH\""

typedef struct Planner {
    const TemplateOrder *order;
    TemplatePlan *plan;
    json_t *step;      /* What `lines` gets for the lines that are being written. */
    char *active_user; /* The Dockerfile's user at this point, as a word, or NULL if it is the base's. */
    bool is_forced;    /* This step or an earlier one must run again. */
    const char *salt;
} Planner;

static void planner_done(Planner *planner) {
    json_decref(planner->step);
    free(planner->active_user);
}

void template_plan_done(TemplatePlan *plan) {
    buffer_done(&plan->dockerfile);
    json_decref(plan->lines);
    json_decref(plan->folders);
    json_decref(plan->state);
    json_decref(plan->commands);
    *plan = (TemplatePlan){0};
}

static const char *state_word(const Planner *planner, const char *name) {
    return json_get_text(planner->plan->state, name, "");
}

static int set_text(json_t *object, const char *name, const char *text, Error *error) {
    if (json_object_set_new(object, name, json_string(text)) < 0)
        return error_oom(error);
    return 0;
}

/* Writing the Dockerfile */

static int begin_step(Planner *planner, const char *name, const char *verb, const char *subject,
                      Error *error) {
    char title[TITLE_MAX];

    size_t used = (size_t)snprintf(title, sizeof title, "%.16s ", verb);
    text_escape(title + used, sizeof title - used, subject, strlen(subject));
    json_decref(planner->step);
    planner->step = json_pack("{s:s,s:s}", "step", name, "title", title);
    return planner->step ? 0 : error_oom(error);
}

static int add_line(Planner *planner, const char *keyword, const char *rest, Error *error) {
    for (const char *at = rest; *at; at++)
        if (iscntrl((unsigned char)*at))
            return refuse(error, "bad_request", "%s must have no line end or other control character",
                          keyword);

    auto_free char *line = text_format("%s %s\n", keyword, rest);
    if (!line || buffer_append(&planner->plan->dockerfile, line, strlen(line)) < 0)
        return error_oom(error);
    if (json_array_append(planner->plan->lines, planner->step) < 0)
        return error_oom(error);
    return 0;
}

static int switch_user(Planner *planner, const char *user, Error *error) {
    if (planner->active_user && str_equal(planner->active_user, user))
        return 0;
    free(planner->active_user);
    planner->active_user = strdup(user);
    if (!planner->active_user)
        return error_oom(error);
    return add_line(planner, "USER", user, error);
}

/* `script` is NULL if memory ran out. `upload` may be NULL. */
static int add_script(Planner *planner, const char *user, const char *script, const char *upload,
                      Error *error) {
    char arguments[256];

    if (!script)
        return error_oom(error);
    int r = switch_user(planner, user, error);
    if (r < 0)
        return r;

    TextHash inputs = hash_texts(planner->salt, upload ?: "");
    TextHash folder = hash_texts(inputs.text, script);
    json_t *files = json_pack("{s:s,s:s*}", "script", script, "upload", upload);
    if (json_object_set_new(planner->plan->folders, folder.text, files) < 0)
        return error_oom(error);
    snprintf(arguments, sizeof arguments,
             "--mount=type=bind,source=%s,target=" STEP_FOLDER " [\"/bin/sh\", \"" STEP_FOLDER "/" STEP_SCRIPT
             "\"]",
             folder.text);
    return add_line(planner, "RUN", arguments, error);
}

/* Has e2b-step do a job as root. `assignments` are its variables, and are NULL if memory ran out. */
static int add_job(Planner *planner, const char *job, const char *assignments, const char *upload,
                   Error *error) {
    if (!assignments)
        return error_oom(error);
    auto_free char *script =
        text_format("e2b_user=%s e2b_folder=%s %s e2b_job=%s\n. " STEP_FOLDER "/" STEP_PROGRAM "\n",
                    state_word(planner, "user"), state_word(planner, "folder"), assignments, job);
    return add_script(planner, ROOT, script, upload, error);
}

/* Commands */

/* It is a single command, so each word sees the image's variables, and none of the others. */
static int make_assignments(const Planner *planner, char **ret, Error *error) {
    auto_free char *text = strdup("");
    const char *name;
    json_t *word;

    json_object_foreach (json_object_get(planner->plan->state, "variables"), name, word) {
        if (!text)
            break;
        auto_free char *before = TAKE(text);
        text = text_format("%s %s=%s", before[0] ? before : "export", name, json_string_value(word));
        if (text && strlen(text) > TEMPLATE_WORD_MAX)
            return refuse(error, "bad_request", "the variables are larger than the limit of %s",
                          format_size(TEMPLATE_WORD_MAX).text);
    }
    if (!text)
        return error_oom(error);
    *ret = TAKE(text);
    return 0;
}

/* Gives a script for /bin/sh that runs the command with the folder and the variables of the steps so far. */
static int make_launch_script(const Planner *planner, const char *command, char **ret, Error *error) {
    const char *folder = state_word(planner, "folder");
    auto_free char *assignments = NULL;

    if (strlen(command) > TEMPLATE_WORD_MAX)
        return refuse(error, "bad_request", "the command is longer than the limit of %s",
                      format_size(TEMPLATE_WORD_MAX).text);
    int r = make_assignments(planner, &assignments, error);
    if (r < 0)
        return r;
    auto_free char *quoted_assignments = word_quote(assignments), *quoted_command = word_quote(command);
    if (!quoted_assignments || !quoted_command)
        return error_oom(error);

    /* The empty quotes keep an empty word from vanishing. */
    *ret = text_format("e2b_folder=%s\n%s\n" LAUNCHER " ''%s ''%s\n", folder,
                       folder[0] ? "cd -- \"$e2b_folder\" || exit" : "cd 2>/dev/null || cd /",
                       quoted_assignments, quoted_command);
    return *ret ? 0 : error_oom(error);
}

/* The steps */

static const char *argument(const json_t *step, size_t index) {
    return json_string_value(json_array_get(json_object_get(step, "args"), index)) ?: "";
}

/* No image sets HOME for WORKDIR to see, so this assumes the usual place. */
static int expand(const Planner *planner, const char *text, char **ret, Error *error) {
    const char *user = state_word(planner, "user");

    auto_free char *home = str_equal(user, ROOT) ? strdup("'/root'") : text_format("'/home/'%s", user);
    auto_json json_t *variables = json_pack("{s:s}", "HOME", home);
    if (json_object_update(variables, json_object_get(planner->plan->state, "variables")) < 0)
        return error_oom(error);
    return word_expand(text, variables, ret, error);
}

static int plan_run(Planner *planner, const json_t *step, Error *error) {
    auto_free char *script = NULL, *user = word_quote(argument(step, 1));

    if (!user)
        return error_oom(error);
    json_t *details = json_pack("{s:s,s:s}", "command", argument(step, 0), "user", argument(step, 1));
    if (json_object_update_new(planner->step, details) < 0)
        return error_oom(error);
    int r = make_launch_script(planner, argument(step, 0), &script, error);
    if (r < 0)
        return r;
    return add_script(planner, user[0] ? user : state_word(planner, "user"), script, NULL, error);
}

/* The client has already chosen the files. What is copied is the folder in which the pattern begins. */
static char *quote_source(const char *pattern) {
    const char *wildcard = strpbrk(pattern, "*?[{");
    if (!wildcard)
        return word_quote(pattern);

    const char *slash = memrchr(pattern, '/', (size_t)(wildcard - pattern));
    auto_free char *folder = slash ? strndup(pattern, (size_t)(slash - pattern)) : strdup(".");
    return folder ? word_quote(folder) : NULL;
}

static int plan_copy(Planner *planner, const json_t *step, Error *error) {
    auto_free char *source = quote_source(argument(step, 0)), *target = NULL, *owner = NULL;
    const char *upload = json_get_text(step, "filesHash", NULL), *mode = argument(step, 3);

    if (!source)
        return error_oom(error);
    if (!upload)
        return refuse(error, "bad_request", "COPY needs a filesHash");
    if (strlen(mode) > 5 || strspn(mode, "01234567") != strlen(mode))
        return refuse(error, "bad_request", "the mode '%.20s' is not an octal number such as 0644", mode);
    int r = expand(planner, argument(step, 1), &target, error);
    if (r < 0)
        return r;
    r = expand(planner, argument(step, 2), &owner, error);
    if (r < 0)
        return r;

    auto_free char *assignments =
        text_format("e2b_source=%s e2b_target=%s e2b_owner=%s e2b_mode=%s", source, target, owner, mode);
    return add_job(planner, "copy", assignments, upload, error);
}

/* As in a Dockerfile, the values of one step do not see each other. */
static int plan_env(Planner *planner, const json_t *step, Error *error) {
    size_t count = json_array_size(json_object_get(step, "args")), size = 0;
    auto_json json_t *changes = json_object();
    auto_free char *assignments = NULL;

    if (count % 2 != 0)
        return refuse(error, "bad_request", "ENV needs a value for each name");
    for (size_t i = 0; i < count && size <= TEMPLATE_WORD_MAX; i += 2) {
        auto_free char *word = NULL;

        if (!word_is_variable_name(argument(step, i)))
            return refuse(error, "bad_request",
                          "'%.100s' is no name for a variable; use letters, digits and '_'",
                          argument(step, i));
        int r = expand(planner, argument(step, i + 1), &word, error);
        if (r < 0)
            return r;
        assert(word);
        r = set_text(changes, argument(step, i), word, error);
        if (r < 0)
            return r;
        size += strlen(argument(step, i)) + strlen(word);
    }
    if (json_object_update(json_object_get(planner->plan->state, "variables"), changes) < 0)
        return error_oom(error);
    if (size > TEMPLATE_WORD_MAX)
        return refuse(error, "bad_request", "the variables are larger than the limit of %s",
                      format_size(TEMPLATE_WORD_MAX).text);
    /* This checks their size together with that of the earlier ones. */
    return make_assignments(planner, &assignments, error);
}

static int plan_workdir(Planner *planner, const json_t *step, Error *error) {
    auto_free char *word = NULL;

    int r = expand(planner, argument(step, 0), &word, error);
    if (r < 0)
        return r;
    assert(word);
    /* A variable of the image's in front, such as $GOPATH, is taken for an absolute path. */
    bool is_absolute = text_after(word, "'/") || word[0] == '$';
    auto_free char *folder =
        is_absolute ? strdup(word) : text_format("%s'/'%s", state_word(planner, "folder"), word);
    if (folder && strlen(folder) > PATH_MAX)
        return refuse(error, "bad_request", "the folder's path is longer than the limit of %d bytes",
                      PATH_MAX);
    r = set_text(planner->plan->state, "folder", folder, error);
    if (r < 0)
        return r;
    return add_job(planner, "folder", "", NULL, error);
}

static int plan_user(Planner *planner, const json_t *step, Error *error) {
    auto_free char *word = NULL;

    int r = expand(planner, argument(step, 0), &word, error);
    if (r < 0)
        return r;
    assert(word);
    if (word[0] == '\0' || strlen(word) > TITLE_MAX)
        return refuse(error, "bad_request", "USER needs the name of a user");
    r = set_text(planner->plan->state, "user", word, error);
    if (r < 0)
        return r;

    bool gets_sudo = str_equal(argument(step, 1), "true");
    if (!gets_sudo && (str_equal(word, ROOT) || str_equal(word, DEFAULT_USER)))
        return 0;
    return add_job(planner, gets_sudo ? "admin" : "user", "", NULL, error);
}

typedef struct StepType {
    const char *name;
    size_t arguments; /* The fewest that it takes. */
    int (*plan)(Planner *planner, const json_t *step, Error *error);
} StepType;

static const StepType step_types[] = {
    {"RUN", 1, plan_run}, {"COPY", 2, plan_copy},       {"ADD", 2, plan_copy},  {"ENV", 2, plan_env},
    {"ARG", 2, plan_env}, {"WORKDIR", 1, plan_workdir}, {"USER", 1, plan_user},
};

static int check_arguments(const StepType *type, const json_t *arguments, Error *error) {
    const json_t *each;
    size_t i;

    if (json_array_size(arguments) < type->arguments)
        return refuse(error, "bad_request", "%s needs at least %zu in args", type->name, type->arguments);
    json_array_foreach (arguments, i, each)
        if (!json_is_string(each))
            return refuse(error, "bad_request", "args must be strings");
    return 0;
}

/* A forced step gets a new salt, so it misses the cache. Later builds keep that salt, and so use its result.
 */
static int choose_salt(Planner *planner, const json_t *step, size_t index, Error *error) {
    const json_t *earlier = json_array_get(json_object_get(planner->order->earlier_state, "salts"), index);

    if (json_get_flag(step, "force"))
        planner->is_forced = true;
    planner->salt = planner->is_forced ? planner->order->build_id : json_string_value(earlier) ?: "";
    if (json_array_append_new(json_object_get(planner->plan->state, "salts"), json_string(planner->salt)) < 0)
        return error_oom(error);
    return 0;
}

static const StepType *find_step_type(const char *name) {
    for (size_t i = 0; i < COUNT_OF(step_types); i++)
        if (strcasecmp(step_types[i].name, name) == 0)
            return &step_types[i];
    return NULL;
}

static int plan_step(Planner *planner, const json_t *step, size_t index, Error *error) {
    const char *type_name = json_get_text(step, "type", "");

    const StepType *type = find_step_type(type_name);
    if (!type)
        return refuse(error, "bad_request", "its type is '%.20s', and not RUN, COPY, ENV, WORKDIR or USER",
                      type_name);
    int r = check_arguments(type, json_object_get(step, "args"), error);
    if (r < 0)
        return r;
    r = choose_salt(planner, step, index, error);
    if (r < 0)
        return r;
    r = begin_step(planner, format_count(index + 1).text, type->name, argument(step, 0), error);
    if (r < 0)
        return r;
    return type->plan(planner, step, error);
}

static int plan_steps(Planner *planner, Error *error) {
    const json_t *steps = json_object_get(planner->order->body, "steps"), *step;
    size_t i;

    if (steps && !json_is_null(steps) && !json_is_array(steps))
        return refuse(error, "bad_request", "steps must be an array");
    if (json_array_size(steps) > TEMPLATE_STEPS_MAX)
        return refuse(error, "bad_request", "a template may have at most %d steps", TEMPLATE_STEPS_MAX);
    json_array_foreach (steps, i, step) {
        int r = plan_step(planner, step, i, error);
        if (r < 0)
            return error_prefix(error, r, "step %zu", i + 1);
    }
    return 0;
}

/* The beginning and the end */

/* An image from sbx's own builds has no state, but it has a user and a folder. */
static json_t *first_state(const TemplateBase *base) {
    auto_free char *user = word_quote(json_get_text(base->image, "user", "user"));
    auto_free char *folder = word_quote(json_get_text(base->image, "cwd", ""));

    json_t *state = base->state ? json_deep_copy(base->state)
                                : json_pack("{s:s,s:s,s:{}}", "user", user, "folder", folder, "variables");
    if (json_object_set_new(state, "salts", json_array()) < 0) {
        json_decref(state);
        return NULL;
    }
    return state;
}

static int plan_base(Planner *planner, Error *error) {
    const TemplateBase *base = &planner->order->base;

    int r = begin_step(planner, "base", "FROM", base->title, error);
    if (r < 0)
        return r;
    r = add_line(planner, "FROM", base->reference, error);
    if (r < 0)
        return r;
    if (base->state)
        return 0;
    return add_job(planner, "provision", "", NULL, error);
}

static int add_command(Planner *planner, const char *member, const char *command, Error *error) {
    auto_free char *script = NULL;

    if (command[0] == '\0')
        return 0;
    int r = make_launch_script(planner, command, &script, error);
    if (r < 0)
        return r;
    return set_text(planner->plan->commands, member, script, error);
}

/* A template that has neither command keeps both of its base's. */
static int plan_commands(Planner *planner, Error *error) {
    const char *start = json_get_text(planner->order->body, "startCmd", "");
    const char *ready = json_get_text(planner->order->body, "readyCmd", "");
    const json_t *inherited = start[0] || ready[0] ? NULL : planner->order->base.image;

    planner->plan->commands =
        json_pack("{s:O*,s:O*}", "start_command", json_object_get(inherited, "start_command"),
                  "ready_command", json_object_get(inherited, "ready_command"));
    if (!planner->plan->commands)
        return error_oom(error);
    int r = add_command(planner, "start_command", start, error);
    if (r < 0)
        return r;
    return add_command(planner, "ready_command", ready, error);
}

static int plan_defaults(Planner *planner, Error *error) {
    const char *folder = state_word(planner, "folder");

    int r = begin_step(planner, "finalize", "FINISH", "the template", error);
    if (r < 0)
        return r;
    r = switch_user(planner, state_word(planner, "user"), error);
    if (r < 0)
        return r;
    /* The base image's own folder may be closed to this user. */
    return add_line(planner, "WORKDIR", folder[0] ? folder : "/", error);
}

int template_plan_make(const TemplateOrder *order, TemplatePlan *plan, Error *error) {
    ON_EXIT(planner_done) Planner planner = {.order = order, .plan = plan, .salt = ""};

    *plan =
        (TemplatePlan){.lines = json_array(), .folders = json_object(), .state = first_state(&order->base)};
    if (!plan->lines || !plan->folders || !plan->state)
        return error_oom(error);
    int r = plan_base(&planner, error);
    if (r < 0)
        return r;
    r = plan_steps(&planner, error);
    if (r < 0)
        return r;
    r = plan_defaults(&planner, error);
    if (r < 0)
        return r;
    if (buffer_append(&plan->dockerfile, "", 1) < 0)
        return error_oom(error);
    return plan_commands(&planner, error);
}
