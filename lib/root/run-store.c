#include "run-store.h"

#include "dangling-links.h"
#include "file.h"
#include "length-counter.h"
#include "paths.h"
#include "text.h"
#include "usage.h"

/* Holds links to the newest run of each name: NAME.job for anyone's, and NAME.UID for one owner's. */
#define NAMES "names"
/* A length counter of the bytes that records have added since the last pruning. */
#define GROWTH "growth"

typedef struct IndexName {
    char text[NAME_LENGTH_MAX + 16];
} IndexName;

static IndexName index_name(const char *name, const uid_t *owner) {
    IndexName out;
    if (owner)
        snprintf(out.text, sizeof out.text, "%s.%u", name, *owner);
    else
        snprintf(out.text, sizeof out.text, "%s" JOB_SUFFIX, name);
    return out;
}

static int open_folder(const char *path) {
    return posix_result(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

static int link_names(int runs, const char *invocation, const char *name, uid_t owner) {
    char target[INVOCATION_SIZE + 3];

    if (mkdirat(runs, NAMES, 0700) < 0 && errno != EEXIST)
        return -errno;
    auto_close int names = dir_open(runs, NAMES);
    if (names < 0)
        return names;
    snprintf(target, sizeof target, "../%s", invocation);
    int r = symlink_replace(names, index_name(name, NULL).text, target);
    if (r < 0)
        return r;
    return symlink_replace(names, index_name(name, &owner).text, target);
}

static int write_info(int runs, const char *invocation, const char *name, uid_t owner, uint64_t pool_cpu) {
    auto_json json_t *info =
        json_pack("{s:i,s:s,s:s,s:I,s:I,s:o*}", "format", RUN_FORMAT, "name", name, "invocation", invocation,
                  "owner", (json_int_t)owner, "created_usec", (json_int_t)now(CLOCK_REALTIME),
                  USAGE_CPU_IN_POOL, pool_cpu ? json_integer((json_int_t)pool_cpu) : NULL);

    auto_close int run = dir_open(runs, invocation);
    if (run < 0)
        return run;
    int r = run_write(run, RUN_INFO, info);
    if (r < 0 || owner == NO_OWNER)
        return r;
    return link_names(runs, invocation, name, owner);
}

static int make_record(int runs, const char *invocation, const char *name, uid_t owner) {
    /* Every record's secrecy rests on this mode, so it is set again each time. */
    if (fchmod(runs, 0700) < 0)
        return -errno;
    if (mkdirat(runs, invocation, 0755) < 0)
        return -errno;
    auto_close int run = dir_open(runs, invocation);
    if (run < 0)
        return run;
    auto_close int verdict = run_reserve(run, RUN_VERDICT);
    if (verdict < 0)
        return verdict;
    int r = write_info(runs, invocation, name, owner, 0);
    if (r < 0)
        return r;
    return take_fd(&run);
}

int run_create(const char *invocation, const char *name, uid_t owner, Error *error) {
    auto_close int runs = open_folder(SBX_RUNS_DIR);

    int run = runs < 0 ? runs : make_record(runs, invocation, name, owner);
    if (run >= 0)
        return run;
    (void)remove_tree(runs, invocation);
    return error_system(error, run, "cannot make a record in " SBX_RUNS_DIR);
}

int run_sync(int run) {
    auto_close int data = dir_open(run, RUN_DATA);
    auto_close int runs = dir_open(run, "..");
    auto_close int names = dir_open(runs, NAMES);

    int r = data == -ENOENT ? 0 : dir_sync(data);
    if (r < 0)
        return r;
    r = dir_sync(run);
    if (r < 0)
        return r;
    if (fsync(names) < 0)
        return -errno;
    return posix_result(fsync(runs));
}

int run_hand_over(const Slot *slot) {
    uint64_t cpu = 0;

    auto_close int runs = open_folder(SBX_RUNS_DIR);
    if (runs < 0)
        return runs;
    auto_close int cgroup = usage_open_cgroup(slot->name);
    (void)file_read_counter(cgroup, "cpu.stat", "usage_usec ", &cpu);
    return write_info(runs, slot->invocation, slot->name, slot->owner, cpu);
}

int run_find(const char *name, const char *invocation, uid_t caller, json_t **ret_info) {
    auto_json json_t *info = NULL;
    char path[PATH_MAX];

    if (!name_valid(name) || (invocation && !invocation_valid(invocation)))
        return -ENOENT;
    if (invocation)
        snprintf(path, sizeof path, SBX_RUNS_DIR "/%s", invocation);
    else
        snprintf(path, sizeof path, SBX_RUNS_DIR "/" NAMES "/%s",
                 index_name(name, caller ? &caller : NULL).text);
    auto_close int run = open_folder(path);
    if (run < 0)
        return run;

    int r = json_read_file(run, RUN_INFO, &info);
    /* A power cut can leave the file's name without its content. */
    if (r < 0)
        return r == -EBADMSG ? -ENOENT : r;
    if (!str_equal(json_get_text(info, "name", ""), name))
        return -ENOENT;
    if (caller != 0 && json_get_number(info, "owner", 0) != caller)
        return -ENOENT;
    *ret_info = TAKE(info);
    return take_fd(&run);
}

bool runs_count_growth(const char *runs_path, uint64_t cost, uint64_t step) {
    auto_close int runs = open_folder(runs_path);

    /* Of the teardowns that end together, only one passes a multiple of the step. */
    int64_t earlier = counter_take(runs, GROWTH, cost, UINT64_MAX, /* durable= */ false);
    if (earlier < 0 || step == 0 || (uint64_t)earlier % step + cost < step)
        return false;
    (void)counter_reset(runs, GROWTH, false);
    return true;
}

void runs_remove(const char *runs_path, const json_t *invocations) {
    auto_close int runs = open_folder(runs_path);

    for (size_t i = 0; i < json_array_size(invocations); i++) {
        const char *invocation = json_string_value(json_array_get(invocations, i));
        if (invocation && invocation_valid(invocation))
            (void)remove_tree(runs, invocation);
    }
    remove_dangling_links(runs, NAMES);
}
