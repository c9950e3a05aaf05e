#include "build-result.h"

#include "environment.h"

#define ACCOUNTS_MAX 4096
#define ACCOUNT_NAME_MAX 255
#define WORKING_DIRECTORY_MAX 1024
/* These are checked before the text is parsed, because a parsed value takes far more memory than its text. */
#define VALUES_MAX 65536
#define DEPTH_MAX 4

static bool is_id(const json_t *value) {
    json_int_t id = json_integer_value(value);

    return json_is_integer(value) && id >= 0 && id < UINT32_MAX;
}

static int copy_accounts(const json_t *accounts, json_t *config, Error *error) {
    auto_json json_t *copies = json_array();
    const json_t *account;
    size_t i;

    if (json_array_size(accounts) > ACCOUNTS_MAX)
        return error_set(error, E2BIG, "it has more than %d accounts", ACCOUNTS_MAX);
    json_array_foreach (accounts, i, account) {
        const char *name = json_get_text(account, "name", NULL);
        json_t *uid = json_object_get(account, "uid"), *gid = json_object_get(account, "gid");

        if (!name || strlen(name) > ACCOUNT_NAME_MAX || !is_id(uid) || !is_id(gid))
            return error_set(error, EBADMSG, "an account is malformed");
        json_t *copy = json_pack("{s:s, s:O, s:O}", "name", name, "uid", uid, "gid", gid);
        if (json_array_append_new(copies, copy) < 0)
            return error_oom(error);
    }
    if (json_object_set(config, "accounts", copies) < 0)
        return error_oom(error);
    return 0;
}

static int copy_user(const char *user, json_t *config, Error *error) {
    const json_t *account;
    size_t i;

    if (!name_valid(user))
        return error_set(error, EBADMSG, "its user has no valid name");
    json_array_foreach (json_object_get(config, "accounts"), i, account) {
        if (!str_equal(json_get_text(account, "name", ""), user))
            continue;
        if (json_object_set_new(config, "user", json_string(user)) < 0)
            return error_oom(error);
        return 0;
    }
    return error_set(error, EBADMSG, "its user has no account");
}

static int copy_environment(const json_t *variables, json_t *config, Error *error) {
    auto_strv char **environment = NULL;
    const json_t *variable;
    size_t i;

    json_array_foreach (variables, i, variable) {
        int r = environment_set(&environment, json_string_value(variable) ?: "", error);
        if (r < 0)
            return error_prefix(error, r, "ENV");
    }
    if (json_object_set_new(config, "environment", json_from_strv(environment)) < 0)
        return error_oom(error);
    return 0;
}

static int copy_working_directory(json_t *value, json_t *config, Error *error) {
    const char *path = json_string_value(value) ?: "";

    if (!value)
        return 0;
    if (path[0] != '/' || strlen(path) > WORKING_DIRECTORY_MAX)
        return error_set(error, EBADMSG, "its working directory is not an absolute path of at most %d bytes",
                         WORKING_DIRECTORY_MAX);
    if (json_object_set(config, "working_directory", value) < 0)
        return error_oom(error);
    return 0;
}

static int copy_words(const json_t *reported, const char *member, json_t *config, Error *error) {
    json_t *words = json_object_get(reported, member);
    const json_t *word;
    size_t i;

    if (!json_is_array(words) || json_array_size(words) > WORDS_MAX)
        return error_set(error, EBADMSG, "its %s is not a list of at most %d words", member, WORDS_MAX);
    json_array_foreach (words, i, word)
        if (!json_is_string(word))
            return error_set(error, EBADMSG, "its %s is malformed", member);
    if (json_object_set(config, member, words) < 0)
        return error_oom(error);
    return 0;
}

static int parse_into(const void *text, size_t size, json_t *config, Error *error) {
    auto_json json_t *reported = NULL;
    size_t depth = 0;

    if (size > BUILD_CONFIG_MAX || json_count_values(text, size, &depth) > VALUES_MAX || depth > DEPTH_MAX)
        return error_set(error, E2BIG, "it is too large");
    int r = json_parse_object(text, size, &reported);
    if (r < 0)
        return error_set(error, r, "it is not a JSON object");

    r = copy_accounts(json_object_get(reported, "accounts"), config, error);
    if (r < 0)
        return r;
    r = copy_user(json_get_text(reported, "user", ""), config, error);
    if (r < 0)
        return r;
    r = copy_environment(json_object_get(reported, "environment"), config, error);
    if (r < 0)
        return r;
    r = copy_working_directory(json_object_get(reported, "working_directory"), config, error);
    if (r < 0)
        return r;
    if (json_object_set_new(config, "has_workspace", json_boolean(json_get_flag(reported, "has_workspace"))) <
        0)
        return error_oom(error);
    if (json_object_get(reported, "entrypoint")) {
        r = copy_words(reported, "entrypoint", config, error);
        if (r < 0)
            return r;
    }
    return copy_words(reported, "command", config, error);
}

int build_result_parse(const void *text, size_t size, json_t **ret, Error *error) {
    auto_json json_t *config = json_object();
    if (!config)
        return error_oom(error);

    int r = parse_into(text, size, config, error);
    if (r < 0) {
        error_prefix(error, r, "the builder's description of the image is refused");
        return error_reason(error, r, "bad_build_result");
    }
    *ret = TAKE(config);
    return 0;
}
