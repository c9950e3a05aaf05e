#include "architecture.h"

/* Release 0.1.0 did not write the member, and ran only on this architecture. */
#define ARCHITECTURE_UNSTATED "amd64"

int architecture_check(const json_t *description, Error *error) {
    const char *architecture = json_get_text(description, "architecture", ARCHITECTURE_UNSTATED);

    if (str_equal(architecture, SBX_ARCHITECTURE))
        return 0;
    /* A user may have written the description, so the message repeats only a name that it knows. */
    bool is_known = str_equal(architecture, "amd64") || str_equal(architecture, "arm64");
    return error_set(error, ENOEXEC, "it is for %s, and this host is " SBX_ARCHITECTURE,
                     is_known ? architecture : "another architecture");
}
