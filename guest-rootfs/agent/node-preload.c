#include "node-preload.h"

#include <ctype.h>

#include "text.h"

bool node_is_installed(void) {
    return access("/usr/bin/node", X_OK) == 0 || access("/usr/local/bin/node", X_OK) == 0;
}

/* Other programs have options such as --permissions and --permission-mode. */
static bool has_option(const char *text, const char *option) {
    for (const char *found = strstr(text, option); found; found = strstr(found + 1, option)) {
        unsigned char next = (unsigned char)found[strlen(option)];
        if (!isalnum(next) && next != '-' && next != '_')
            return true;
    }
    return false;
}

void node_preload_adapt_to(char *const *argv) {
    if (!str_equal(getenv("NODE_OPTIONS") ?: "", NODE_PRELOAD_OPTION))
        return;
    STRV_EACH (word, argv)
        if (has_option(*word, "--permission") || has_option(*word, "--experimental-permission"))
            (void)unsetenv("NODE_OPTIONS");
}
