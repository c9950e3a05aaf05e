/* sbx-disk is the part of a job's life that needs root, before the supervisor starts and after it ends.
 *
 * As root it reads only the kernel's files, systemd's and its own. A child parses the configuration and the
 * caller's settings; see reader.h. Neither reads a byte that a guest, a VMM or a supervisor wrote. */
#include <sys/stat.h>

#include "bake-command.h"
#include "journal.h"
#include "paths.h"
#include "prepare.h"
#include "teardown.h"
#include "template.h"

typedef struct Step {
    const char *verb;
    int (*run)(const char *name, const char *invocation);
    bool only_for_templates;
} Step;

static const Step steps[] = {
    {"prepare", job_prepare},
    {"teardown", job_tear_down},
    {"rehearse", template_rehearse, true},
    {"publish", template_publish, true},
};

static int usage(void) {
    say("this is run by sbx@.service and by sbxctl; see sbx-disk(8)");
    return EXIT_SBX_FAILED;
}

static int run_step(const Step *step, const char *name) {
    const char *invocation = getenv("INVOCATION_ID");
    bool is_template = job_is_template(name) && template_key_valid(template_key(name));
    Error error = {0};

    if (!invocation || !invocation_valid(invocation))
        return usage();
    if (step->only_for_templates && !is_template)
        return usage();
    if (!is_template && job_name_check(name, &error) < 0) {
        /* Nothing was made for such a name, so there is nothing to tear down either. */
        if (step->run == job_tear_down)
            return EXIT_SUCCESS;
        say("%s", error.message);
        return EXIT_SBX_FAILED;
    }
    journal_set_job(name);
    int r = step->run(name, invocation);
    return r < 0 ? EXIT_SBX_FAILED : EXIT_SUCCESS;
}

static int sweep(void) {
    int r = jobs_sweep();
    if (r >= 0)
        return EXIT_SUCCESS;
    say("cannot sweep " SBX_STATE_DIR ": %s", strerror(-r));
    return EXIT_SBX_FAILED;
}

int main(int argc, char **argv) {
    umask(022);
    if (argc == 2 && str_equal(argv[1], "sweep"))
        return sweep();
    if (argc == 3 && str_equal(argv[1], "space"))
        return jobs_survey_space(argv[2]) < 0 ? EXIT_SBX_FAILED : EXIT_SUCCESS;
    if (argc >= 2 && text_after(argv[1], "bake"))
        return bake_command(argc, argv);
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (argc == 3 && str_equal(argv[1], steps[i].verb))
            return run_step(&steps[i], argv[2]);
    return usage();
}
