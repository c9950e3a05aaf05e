/* The defaults that an imported image gives to each command: a Dockerfile's ENV and WORKDIR. */
#include "command-defaults.h"

#include "environment.h"
#include "guest-path.h"

void command_defaults_done(CommandDefaults *defaults) {
    strv_clear(&defaults->environment);
    free(defaults->working_directory);
    *defaults = (CommandDefaults){0};
}

int command_defaults_set_directory(CommandDefaults *defaults, const char *path, Error *error) {
    char clean[WORKING_DIRECTORY_MAX + 2];
    size_t length = strlen(path);

    if (length > WORKING_DIRECTORY_MAX || !utf8_valid(path, length))
        return error_set(error, EINVAL, "the working directory must be UTF-8 of at most %d bytes",
                         WORKING_DIRECTORY_MAX);
    guest_path_clean(path, clean);

    free(TAKE(defaults->working_directory));
    defaults->dropped_working_directory = guest_path_is_below_mount(clean);
    if (length == 0 || defaults->dropped_working_directory)
        return 0;
    defaults->working_directory = strdup(clean);
    if (!defaults->working_directory)
        return error_oom(error);
    return 0;
}

static int check_platform(const json_t *config, Error *error) {
    const char *system = json_get_text(config, "os", "");
    const char *architecture = json_get_text(config, "architecture", "");

    if (str_equal(system, "linux") && str_equal(architecture, SBX_ARCHITECTURE))
        return 0;
    return error_set(error, ENOEXEC, "it is for %.32s/%.32s, and guests are linux/" SBX_ARCHITECTURE, system,
                     architecture);
}

int command_defaults_from_config(CommandDefaults *defaults, const json_t *config, Error *error) {
    const json_t *process = json_object_get(config, "config");
    const json_t *variable;
    size_t i;

    int r = check_platform(config, error);
    if (r < 0)
        return r;

    json_array_foreach (json_object_get(process, "Env"), i, variable) {
        const char *assignment = json_string_value(variable);
        r = environment_set(&defaults->environment, assignment ?: "", error);
        /* Docker accepts any name for a variable. Drop one that sbx refuses, or every start would fail. */
        if (r == -EINVAL)
            defaults->dropped_variables++;
        else if (r < 0)
            return r;
    }
    return command_defaults_set_directory(defaults, json_get_text(process, "WorkingDir", ""), error);
}
