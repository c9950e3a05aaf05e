/* sbx-salvage reads files from a guest's ext4 disk on standard input, and writes them to standard output as a
 * tree stream. sbx-vm uses it for the results of a VM that has died, and sbxctl for the files of a snapshot.
 *
 * The guest wrote every byte of that disk, and libext2fs has had bugs that a crafted disk could exploit. So
 * this process assumes that it will be taken over. Before its first read it has no privilege, no descriptors
 * but the three standard ones, and a filter that lets it open nothing. Its output is as untrusted as the
 * agent's. */
#include <sys/resource.h>

#include "salvage-walk.h"
#include "syscall-filter.h"

#define ADDRESS_SPACE_MAX GIB
#define CPU_SECONDS_MAX 300

#define ALLOWED_CALLS                                                                                        \
    "read pread64 lseek write fstat newfstatat fcntl brk mmap munmap mremap close exit_group"

/* Which files of the disk are wanted. */
typedef struct Selection {
    SalvageRequest request;
    bool changed_only, skips_whiteouts;
    /* A caller that gives a limit takes an extended stream. A supervisor of release 0.1.0 gives none. */
    bool is_limited;
} Selection;

static int parse_limit(const char *text, Selection *selection) {
    char *end;

    errno = 0;
    selection->request.size_max = strtoull(text, &end, 10);
    if (errno != 0 || end == text || *end != '\0')
        return -EINVAL;
    selection->is_limited = true;
    return 0;
}

/* `folder` is a path in the workspace, or in the upper layer. It is "" for the whole of that. */
static int choose_folder(const char *folder, const char *deletions, Selection *selection) {
    static char top[sizeof "upper/" + PATH_MAX];

    if (strlen(folder) >= PATH_MAX)
        return -ENAMETOOLONG;
    selection->skips_whiteouts = selection->request.top != NULL;
    snprintf(top, sizeof top, "%s%s", selection->skips_whiteouts ? "upper/" : "", folder);
    selection->request.top = top[0] ? top : NULL;
    selection->request.lists_deletions = str_equal(deletions, "report");
    return 0;
}

static int parse_arguments(int argc, char **argv, Selection *ret) {
    const char *which = argc > 1 ? argv[1] : "changed";

    if (str_equal(which, "changed"))
        *ret = (Selection){.changed_only = true};
    else if (str_equal(which, "all"))
        *ret = (Selection){0};
    else if (str_equal(which, "upper"))
        *ret = (Selection){.request.top = "upper"};
    else
        return -EINVAL;

    if (argc <= 2)
        return 0;
    int r = parse_limit(argv[2], ret);
    if (r < 0 || argc == 3)
        return r;
    return argc == 5 ? choose_folder(argv[3], argv[4], ret) : -EINVAL;
}

static int confine(void) {
    if (geteuid() == 0)
        return -EPERM;
    if (close_range(STDERR_FILENO + 1, ~0U, 0) < 0)
        return -errno;
    if (setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_SECONDS_MAX, CPU_SECONDS_MAX}) < 0)
        return -errno;
    if (setrlimit(RLIMIT_AS, &(struct rlimit){ADDRESS_SPACE_MAX, ADDRESS_SPACE_MAX}) < 0)
        return -errno;
    return confine_system_calls(ALLOWED_CALLS);
}

static int refuse_to_run(int code) {
    say("this is run by sbx-vm and sbxctl, and never as root (%s); see sbx-salvage(8)", strerror(-code));
    return EXIT_FAILURE;
}

int main(int argc, char **argv) {
    static TreeWriter writer;
    static int out = STDOUT_FILENO;
    Selection selection;

    int r = parse_arguments(argc, argv, &selection);
    if (r < 0)
        return refuse_to_run(r);
    r = confine();
    if (r < 0)
        return refuse_to_run(r);

    writer = (TreeWriter){
        .sink = tree_sink_fd,
        .userdata = &out,
        .changed_only = selection.changed_only,
        .extended = selection.is_limited,
        .stamped_top = selection.request.top,
        .skips_whiteouts = selection.skips_whiteouts,
    };
    r = salvage_walk(STDIN_FILENO, &selection.request, &writer);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
