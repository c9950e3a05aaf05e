/* What the image tests share: a scratch folder as the working directory, and repeatable random numbers. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include "file.h"
#include "text.h"

#include <cmocka.h>

/* QEMU's user mode, which runs the tests of another architecture, is not faithful in every system call. */
static inline void skip_under_user_emulation(void) {
    if (getenv("SBX_LAB_USER_EMULATION"))
        skip();
}

static inline int scratch_enter(void **state) {
    char *path = strdup("/tmp/sbx-test-image-XXXXXX");
    *state = path;
    return path && mkdtemp(path) ? chdir(path) : -1;
}

static inline int scratch_leave(void **state) {
    auto_free char *path = *state;
    return chdir("/") < 0 ? -1 : remove_tree(AT_FDCWD, path);
}

#define SCRATCH_TEST(function) cmocka_unit_test_setup_teardown(function, scratch_enter, scratch_leave)

static inline void put_bytes(const char *path, const void *bytes, size_t size) {
    assert_int_equal(file_replace(AT_FDCWD, path, 0644, bytes, size), 0);
}

static inline void put_text(const char *path, const char *text) {
    put_bytes(path, text, strlen(text));
}

static inline void assert_holds(const char *text, const char *part) {
    if (!strstr(text, part))
        fail_msg("'%s' lacks '%s'", text, part);
}

static inline void assert_list(char *const *list, const char *expected) {
    char joined[2048] = "";
    STRV_EACH (item, list) {
        size_t used = strlen(joined);
        snprintf(joined + used, sizeof joined - used, "%s%s", used ? "|" : "", *item);
    }
    assert_string_equal(joined, expected);
}

static inline size_t random_below(unsigned short seed[static 3], size_t limit) {
    return (size_t)nrand48(seed) % limit;
}

#define RANDOM_OF(seed, array) (array)[random_below(seed, COUNT_OF(array))]
