/* bash and JavaScript need only their own program in the image, and get a keeper (cell-keeper.h). Any other
 * language is left to a Jupyter kernel, which python/sbx_kernel.py looks for. */
#include "languages.h"

#include <glob.h>

#include "account.h"
#include "cell-keeper.h"
#include "text.h"

/* With one of these variables, Jupyter may look in other folders than the usual ones. */
static bool may_move_kernels(const char *assignment) {
    static const char *const prefixes[] = {"JUPYTER_", "XDG_DATA_HOME=", "HOME=", "PATH="};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_after(assignment, prefixes[i]))
            return true;
    return false;
}

/* The usual sandbox has no kernel at all. It is refused at once, and is not left with a useless context. */
static bool may_have_kernels(const Frame *call) {
    ON_EXIT(globfree) glob_t found = {0};
    const char *assignment = NULL;
    Account account;

    while ((assignment = frame_field(call, "env", assignment)))
        if (may_move_kernels(assignment))
            return true;
    if (account_find(frame_field(call, "user", NULL) ?: "", &account, &(Error){0}) < 0)
        return false;

    auto_free char *pattern =
        text_format("{/usr,/usr/local,%s/.local}/share/jupyter/kernels/*", account.home);
    return pattern && glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &found) == 0;
}

int language_start(const RunnerStart *start, const char *python, int *ret_pidfd, Error *error) {
    char *language = (char *)start->language;
    const CellEngine *engine = cell_engine_find(language);

    if (engine && !runner_finds_program(start, engine->program)) {
        error_set(error, ENOENT,
                  "the language %s needs %s, and the sandbox has none in its PATH; the image dev has it",
                  language, engine->program);
        return error_reason(error, ENOENT, "not_found");
    }
    /* No other path reaches the agent's program, which is in the initramfs. */
    if (engine)
        return runner_exec(start, (char *[]){"/proc/self/exe", CELL_KEEPER_ARGUMENT, language, NULL},
                           ret_pidfd);

    if (!python || !may_have_kernels(start->call)) {
        error_set(error, ENOENT,
                  "the language %s needs a Jupyter kernel, and the sandbox has %s; see sbx.language(7)",
                  language, python ? "none" : "no python3 to run one");
        return error_reason(error, ENOENT, "not_found");
    }
    return runner_exec(start, (char *[]){(char *)python, PYTHON_DIR "/sbx_kernel.py", language, NULL},
                       ret_pidfd);
}
