#include "surplus-runs.h"

#include "file.h"
#include "run.h"

/* A run counts for at least this much, which makes the limit on space a limit on their number too. */
#define RUN_COST_MIN (256 * KIB)
/* So many fit in one answer to root. Any more are removed the next time. */
#define SURPLUS_MAX 100000

typedef struct Finished {
    char invocation[INVOCATION_SIZE];
    struct timespec ended;
    uid_t owner;
    uint64_t cost;
    uint64_t owner_use; /* the cost of this run and of its owner's newer ones */
} Finished;

uint64_t run_cost(int run) {
    auto_close int data = dir_open(run, RUN_DATA);
    auto_closedir DIR *stream = dir_stream(data, ".");
    uint64_t cost = 0;
    struct stat st;

    DIR_EACH (entry, stream)
        if (fstatat(data, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0)
            cost += (uint64_t)st.st_blocks * S_BLKSIZE;
    return MAX(cost, RUN_COST_MIN);
}

bool run_find_end_time(int run, struct timespec *ret) {
    struct stat st;

    if (fstatat(run, RUN_VERDICT, &st, 0) == 0) {
        *ret = st.st_mtim;
        return true;
    }
    if (fstat(run, &st) < 0)
        return false;
    /* A run with no verdict has ended if it is from before the last boot. */
    usec_t booted = now(CLOCK_REALTIME) - now(CLOCK_BOOTTIME);
    if ((usec_t)st.st_mtime * SECOND + MINUTE > booted)
        return false;
    *ret = st.st_mtim;
    return true;
}

static int by_owner_newest_first(const void *a, const void *b) {
    const Finished *x = a, *y = b;

    if (x->owner != y->owner)
        return x->owner < y->owner ? -1 : 1;
    if (x->ended.tv_sec != y->ended.tv_sec)
        return x->ended.tv_sec < y->ended.tv_sec ? 1 : -1;
    return (int)(y->ended.tv_nsec - x->ended.tv_nsec);
}

static int by_owner_use(const void *a, const void *b) {
    const Finished *x = a, *y = b;
    return (x->owner_use > y->owner_use) - (x->owner_use < y->owner_use);
}

/* Puts the oldest runs of whoever uses most at the end, so that no user can push out another's records. */
static void rank(Finished *all, size_t count) {
    qsort(all, count, sizeof *all, by_owner_newest_first);
    for (size_t i = 0; i < count; i++) {
        all[i].owner_use = all[i].cost;
        if (i > 0 && all[i - 1].owner == all[i].owner)
            all[i].owner_use += all[i - 1].owner_use;
    }
    qsort(all, count, sizeof *all, by_owner_use);
}

static int list_finished(const char *runs, Buffer *list) {
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, runs);

    DIR_EACH (entry, stream) {
        auto_json json_t *info = NULL;
        Finished finished;

        if (!invocation_valid(entry->d_name))
            continue;
        auto_close int run = dir_open(dirfd(stream), entry->d_name);
        if (run < 0 || !run_find_end_time(run, &finished.ended))
            continue;
        memcpy(finished.invocation, entry->d_name, sizeof finished.invocation);
        (void)json_read_file(run, RUN_INFO, &info);
        finished.owner = (uid_t)json_get_number(info, "owner", 0);
        finished.cost = run_cost(run);
        if (buffer_append(list, &finished, sizeof finished) < 0)
            return -ENOMEM;
    }
    return 0;
}

int runs_find_surplus(const char *runs, uint64_t room, json_t *invocations) {
    ON_EXIT(buffer_done) Buffer list = {0};
    uint64_t used = 0;

    int r = list_finished(runs, &list);
    if (r < 0)
        return r;
    Finished *all = (Finished *)buffer_data(&list);
    size_t count = buffer_size(&list) / sizeof *all;
    rank(all, count);

    for (size_t i = 0; i < count; i++) {
        used += all[i].cost;
        /* An owner's newest run stays whatever its size, because they may be reading it now. */
        bool is_owners_newest = all[i].owner_use == all[i].cost;
        if (used <= room || is_owners_newest)
            continue;
        if (json_array_size(invocations) == SURPLUS_MAX)
            break;
        if (json_array_append_new(invocations, json_string(all[i].invocation)) < 0)
            return -ENOMEM;
    }
    return 0;
}
