#include "debian-release.h"

#include "conf.h"
#include "value.h"

/* A distribution that is built on one of these releases may keep its code name, but has an ID of its own. */
static char *const debian_codenames[] = {"bookworm", "trixie", "forky", "duke", "sid", NULL};

static int on_entry(const ConfEntry *entry, void *userdata, Error *error) {
    auto_strv char **words = NULL;
    HostRelease *host = userdata;

    bool is_id = str_equal(entry->key, "ID");
    if (!is_id && !str_equal(entry->key, "VERSION_CODENAME"))
        return 0;
    int r = parse_words(entry->value, &words, error);
    if (r < 0)
        return r;
    if (!words)
        return 0;

    if (is_id)
        host->is_debian = str_equal(words[0], "debian");
    else
        snprintf(host->suite, sizeof host->suite, "%s", words[0]);
    return 0;
}

int host_release_read(const char *path, HostRelease *ret, Error *error) {
    HostRelease host = {0};

    int r = conf_parse(path, on_entry, &host, error);
    if (r < 0)
        return r;
    if (strv_contains(debian_codenames, host.suite))
        host.is_debian = true;
    if (!host.is_debian)
        host.suite[0] = '\0';
    *ret = host;
    return 0;
}

/* The suite becomes an argument of mmdebstrap, so it must not look like an option. */
int debian_suite_check(const char *suite, Error *error) {
    if (name_valid(suite) && suite[0] != '-')
        return 0;
    return error_set(error, EINVAL,
                     "'%s' is not a suite; give a Debian release, such as " DEBIAN_SUITE_DEFAULT, suite);
}

int host_release_choose_suite(const HostRelease *host, const char *requested, const char **ret,
                              Error *error) {
    const char *suite = requested ?: host->suite;

    if (!requested && suite[0] == '\0')
        suite = DEBIAN_SUITE_DEFAULT;
    int r = debian_suite_check(suite, error);
    if (r < 0)
        return r;
    *ret = suite;
    return 0;
}
