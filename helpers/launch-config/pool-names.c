#include "pool-names.h"

#include <sys/stat.h>

#include <sodium.h>

#include "attempt-name.h"
#include "paths.h"
#include "run-store.h"
#include "start-name.h"
#include "storage.h"

#define RANDOM_LENGTH 10

static bool comes_from_worker(const json_t *request) {
    return uid_is_api((uid_t)json_get_number(request, "caller", UINT32_MAX));
}

bool request_is_for_attempt(const json_t *request) {
    return name_is_of_attempt(json_get_text(request, "name", NULL)) && comes_from_worker(request);
}

bool request_gives_up_member(const json_t *request, const Member *member) {
    const json_t *name;
    size_t i;

    json_array_foreach (json_object_get(request, "unwanted"), i, name)
        if (str_equal(json_string_value(name) ?: "", member->name))
            return name_is_of_attempt(member->name) && comes_from_worker(request);
    return false;
}

/* The list is a little old, so an attempt in it may have started by now, or even ended. */
static bool is_taken(const char *name, uid_t owner, const Members *members) {
    auto_json json_t *info = NULL;
    struct stat st;

    if (members_find(members, name) || check_name_is_free(name, owner, &(Error){0}) < 0)
        return true;
    if (stat(job_path(SBX_JOBS_DIR, name, "").text, &st) == 0)
        return true;
    auto_close int run = run_find(name, NULL, /* caller= */ 0, &info);
    return run >= 0;
}

bool next_attempts_skip_taken(json_t *names, uid_t owner, const Members *members) {
    while (json_array_size(names) > 0) {
        const char *name = json_string_value(json_array_get(names, 0));
        if (name_is_of_attempt(name) && !is_taken(name, owner, members))
            return true;
        json_array_remove(names, 0);
    }
    return false;
}

json_t *member_name_at_random(const char *prefix) {
    char random[RANDOM_LENGTH + 1];

    if (text_random(random, sizeof random) < 0)
        return NULL;
    return json_sprintf("%s%s", prefix, random);
}

json_t *member_name_lock(const char *name) {
    unsigned char hash[crypto_hash_sha256_BYTES];
    uint64_t number;

    crypto_hash_sha256(hash, (const unsigned char *)name, strlen(name));
    memcpy(&number, hash, sizeof number);
    /* It is an offset in a file, so it must stay well below the largest one. */
    return json_integer((json_int_t)(number >> 2));
}
