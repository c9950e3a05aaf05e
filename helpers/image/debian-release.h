/* Finds out whether the host runs Debian, and chooses the Debian release that an image is built from. */
#pragma once

#include "text.h"

/* The release that is built on a host that does not run Debian. */
#define DEBIAN_SUITE_DEFAULT "trixie"

typedef struct HostRelease {
    /* The host is Debian, or is built on one Debian release. Its apt then has Debian's sources and keys. */
    bool is_debian;
    char suite[NAME_LENGTH_MAX + 1]; /* That release, or empty. */
} HostRelease;

/* Reads an os-release(5) file. A host without one is not Debian. */
int host_release_read(const char *path, HostRelease *ret, Error *error);

int debian_suite_check(const char *suite, Error *error);

/* Returns `requested` if that is given, and otherwise the host's release or the default. */
int host_release_choose_suite(const HostRelease *host, const char *requested, const char **ret, Error *error);
