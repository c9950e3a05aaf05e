/* The guest's end of a copy. It runs in a child of the agent, with the rights of the requested user. */
#include "child-copy.h"

#include <signal.h>

#include "agent-paths.h"
#include "cgroup.h"
#include "child-query.h"
#include "file.h"
#include "shared-memory.h"
#include "tree-pack.h"
#include "tree-unpack.h"
#include "volumes.h"

#define WORKLOAD_END_TIMEOUT (5 * SECOND)

static int send_tree(const Frame *start, const char *path, Error *error) {
    static int output = STDOUT_FILENO;
    static TreeWriter writer;

    /* A job's final results are read only once nothing can change them any more. */
    if (frame_number(start, "final", 0))
        (void)cgroup_kill_workload(now(CLOCK_MONOTONIC) + WORKLOAD_END_TIMEOUT);

    writer.sink = tree_sink_fd;
    writer.userdata = &output;
    writer.changed_only = frame_number(start, "changed", 0);
    if (writer.changed_only) {
        writer.skips = volumes_skip;
        writer.skips_userdata = WORKSPACE;
    }
    writer.extended = frame_number(start, "extended", 0);
    if (writer.extended && frame_field(start, "size_max", NULL))
        tree_pack_limit(path, &writer, frame_number(start, "size_max", 0));
    return tree_pack(path, &writer, error);
}

static int unpack_input(TreeUnpacker *unpacker, Error *error) {
    static char block[LINK_WINDOW];

    for (;;) {
        /* After a failed read, tree_unpacker_finish() reports that the stream was cut short. */
        ssize_t n = read(STDIN_FILENO, block, sizeof block);
        if (n <= 0)
            return 0;
        int r = tree_unpacker_feed(unpacker, block, (size_t)n, error);
        if (r < 0)
            return r;
    }
}

static int receive_tree(const Frame *start, const char *path, TreePartNote *note, Error *error) {
    /* The guest trusts the host, so it needs none of the limits that the host applies to a guest's stream. */
    const TreeRules rules = {
        .size_max = UINT64_MAX,
        .mode_mask = 0777,
        .any_links = true,
        .allows_in_place = true,
        .part_note = note,
    };
    const char *top_name = frame_field(start, "name", NULL) ?: "";
    ON_EXIT(tree_unpacker_free) TreeUnpacker *unpacker = NULL;

    /* A write to a FIFO whose reader has gone is then reported like any other that fails. */
    (void)signal(SIGPIPE, SIG_IGN);

    /* If this fails, the unpacker fails too, and reports it. */
    if (frame_number(start, "parents", 0))
        (void)dir_make(path, 0777);

    int r = tree_unpacker_new_at(path, top_name, &rules, &unpacker, error);
    if (r < 0)
        return r;
    r = unpack_input(unpacker, error);
    if (r < 0)
        return r;

    /* The unpacker returns -EIO for any entry that failed. The host wants to know that entry's own errno. */
    const TreeReport *report = tree_unpacker_report(unpacker);
    r = tree_unpacker_finish(unpacker, error);
    if (r == -EIO && report->first_failed_errno > 0)
        return -report->first_failed_errno;
    return r;
}

int child_copy(const Frame *start, TreePartNote *note, Error *error) {
    const char *path = frame_field(start, "send", NULL);
    if (path)
        return send_tree(start, path, error);
    return receive_tree(start, frame_field(start, "receive", NULL), note, error);
}

TreePartNote *copy_note_new(const Frame *start) {
    if (!frame_field(start, "receive", NULL) && !query_writes_files(start))
        return NULL;

    return shared_memory_new(sizeof(TreePartNote));
}

void copy_note_free(TreePartNote **note) {
    if (!*note)
        return;
    tree_part_remove_noted(*note);
    shared_memory_free(TAKE(*note), sizeof(TreePartNote));
}
