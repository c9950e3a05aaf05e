#include "pool-members.h"

#include "file.h"
#include "paths.h"
#include "slot.h"

/* A member has a slot within this time of its link, unless the process that was to start it has died. */
#define ADMISSION_TIMEOUT MINUTE

void members_done(Members *members) {
    free(TAKE(members->all));
    members->count = 0;
}

json_t *member_link_target(const Stamp *stamp, usec_t current) {
    return json_sprintf("%s %" PRIu64, stamp->text, current);
}

/* A link of the first release has only the stamp. */
static bool read_member(int folder, const char *entry, Member *ret) {
    char target[SHAPE_KEY_SIZE + 32] = "";

    ret->is_ready = job_name_from_entry(entry, JOB_SUFFIX, ret->name);
    if (!ret->is_ready && !job_name_from_entry(entry, POOL_STARTING_SUFFIX, ret->name))
        return false;
    if (readlinkat(folder, entry, target, sizeof target - 1) < 0)
        return false;
    snprintf(ret->stamp.text, sizeof ret->stamp.text, "%.*s", SHAPE_KEY_SIZE - 1, target);
    ret->ordered = strtoull(target + strcspn(target, " "), NULL, 10);
    return true;
}

static int compare_ages(const void *a, const void *b) {
    const Member *first = a, *second = b;

    return (first->ordered > second->ordered) - (first->ordered < second->ordered);
}

int members_read(Members *ret, Error *error) {
    ON_EXIT(buffer_done) Buffer list = {0};

    auto_closedir DIR *links = dir_stream(AT_FDCWD, SBX_POOL_DIR);
    if (!links)
        return error_system(error, errno, "cannot read " SBX_POOL_DIR);
    DIR_EACH (entry, links) {
        Member member;
        if (read_member(dirfd(links), entry->d_name, &member) &&
            buffer_append(&list, &member, sizeof member) < 0)
            return error_oom(error);
    }
    ret->count = buffer_size(&list) / sizeof(Member);
    ret->all = (Member *)TAKE(list.memory);
    if (ret->count > 0)
        qsort(ret->all, ret->count, sizeof(Member), compare_ages);
    return 0;
}

const Member *members_find(const Members *members, const char *name) {
    for (size_t i = 0; i < members->count; i++)
        if (str_equal(members->all[i].name, name))
            return &members->all[i];
    return NULL;
}

bool member_has_stamp(const Member *member, const Stamp *stamp) {
    return str_equal(member->stamp.text, stamp->text);
}

bool member_is_lost(const Member *member, usec_t current) {
    struct stat st;

    if (!member->is_ready && current - member->ordered < ADMISSION_TIMEOUT)
        return false;
    if (stat(job_path(SBX_JOBS_DIR, member->name, JOB_SLOT).text, &st) < 0)
        return true;
    /* Its unit has stopped waiting for it long ago, and nobody is left to mark it as ready. */
    return !member->is_ready && current - member->ordered > HOUR;
}
