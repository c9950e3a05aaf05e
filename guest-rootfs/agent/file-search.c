/* Finds files by their names, and lines by their content.
 *
 * A pattern can take any time and any memory. So the process has a limit on its memory, and a timer jumps out
 * of a match that is still running when the time is up. The matches so far are then answered as usual. */
#include <setjmp.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/time.h>

#include <linux/magic.h>

#include "file-entry.h"
#include "file-questions.h"
#include "file-walk.h"
#include "file.h"
#include "search-pattern.h"
#include "text.h"

/* A longer line is searched in pieces. */
#define BLOCK_SIZE MIB
#define MEMORY_MAX (48 * MIB)
#define READ_BYTES_MAX (4 * GIB)
/* Of a longer line, this much is answered, with a quarter of it before the match. */
#define SHOWN_MAX 1000

typedef struct Search {
    const Frame *arguments;
    const char *glob;
    bool has_pattern;
    Pattern pattern;

    uint64_t matches_left;
    uint64_t bytes_read;
    uint64_t skipped;    /* Files that are binary or could not be read. */
    const char *stopped; /* Which limit ended the search, or NULL. */

    dev_t top_device;
    Walk walk;
    Fields record;
} Search;

/* These are static because they must keep their values across the jump. */
static Search search;
static sigjmp_buf on_timeout;
static volatile sig_atomic_t is_matching, is_late;

static void on_alarm(int number) {
    is_late = true;
    if (is_matching)
        siglongjmp(on_timeout, 1); /* NOLINT(bugprone-signal-handler,cert-sig30-c): see answer_search(). */
}

/* Between this and end_matching(), the process may be anywhere in libc when it jumps. */
static void begin_matching(void) {
    is_matching = true;
    if (is_late)
        siglongjmp(on_timeout, 1);
}

static void end_matching(void) {
    is_matching = false;
}

/* Returns false if this match is one more than may be answered. */
static bool begin_match(const char *path) {
    if (search.matches_left == 0) {
        search.stopped = "matches";
        return false;
    }
    search.matches_left--;
    fields_add(&search.record, "path", path);
    return true;
}

static bool is_continuation_byte(char byte) {
    return ((uint8_t)byte & 0xc0) == 0x80;
}

static void answer_line(const LineMatch *match, uint64_t number) {
    char text[SHOWN_MAX + 1];
    size_t start = 0;

    if (match->line_size > SHOWN_MAX && match->column > SHOWN_MAX / 4)
        start = match->column - SHOWN_MAX / 4;
    size_t end = MIN(match->line_size, start + SHOWN_MAX);
    /* Do not cut a character in two. */
    while (start > 0 && start < end && is_continuation_byte(match->line[start]))
        start++;
    while (end > start && end < match->line_size && is_continuation_byte(match->line[end]))
        end--;

    snprintf(text, sizeof text, "%.*s", (int)(end - start), match->line + start);
    fields_add_number(&search.record, "line", number);
    fields_add_number(&search.record, "column", match->column + 1);
    fields_add(&search.record, "text", text);
    query_answer(&search.record);
}

static uint64_t count_newlines(const char *text, const char *end) {
    uint64_t count = 0;

    while ((text = memchr(text, '\n', (size_t)(end - text)))) {
        text++;
        count++;
    }
    return count;
}

/* Drops the CR of each CR LF, so that "$" matches in a file from Windows. Returns the new size. */
static size_t drop_carriage_returns(char *text, size_t size) {
    size_t kept = 0;

    if (!memchr(text, '\r', size))
        return size;
    for (size_t i = 0; i < size; i++)
        if (text[i] != '\r' || i + 1 == size || text[i + 1] != '\n')
            text[kept++] = text[i];
    return kept;
}

/* `*number` is the number of the first line, and is moved past the last. */
static void search_lines(const char *path, char *text, size_t size, uint64_t *number) {
    const char *next = text, *end = text + drop_carriage_returns(text, size);

    while (next < end && !search.stopped) {
        LineMatch match;

        begin_matching();
        int r = pattern_find_line(&search.pattern, next, (size_t)(end - next), &match);
        end_matching();
        if (r < 0)
            search.stopped = "memory";
        if (r <= 0)
            break;

        *number += count_newlines(next, match.line);
        if (begin_match(path))
            answer_line(&match, *number);
        next = match.line + match.line_size;
        if (next < end) {
            next++;
            (*number)++;
        }
    }
    *number += count_newlines(next, end);
}

/* Returns -EILSEQ for a binary file, which is one with a NUL in it. */
static int search_content(const char *path, int fd) {
    static char block[BLOCK_SIZE];
    uint64_t number = 1;
    size_t filled = 0;

    while (!search.stopped) {
        ssize_t n = read(fd, block + filled, sizeof block - filled);
        if (n < 0)
            return -errno;
        if (memchr(block + filled, '\0', (size_t)n))
            return -EILSEQ;
        filled += (size_t)n;

        /* An unfinished line waits for the next read, unless nothing more can come or fit. */
        const char *newline = memrchr(block, '\n', filled);
        size_t whole = newline ? (size_t)(newline + 1 - block) : 0;
        if (n == 0 || (whole == 0 && filled == sizeof block))
            whole = filled;
        size_t mark = strlen(BYTE_ORDER_MARK);
        bool has_mark = number == 1 && whole >= mark && memcmp(block, BYTE_ORDER_MARK, mark) == 0;
        size_t start = has_mark ? mark : 0;
        search_lines(path, block + start, whole - start, &number);
        if (n == 0)
            break;

        filled -= whole;
        memmove(block, block + whole, filled);
        search.bytes_read += (uint64_t)n;
        if (search.bytes_read > READ_BYTES_MAX)
            search.stopped = "bytes";
    }
    return 0;
}

static int search_file(int dir, const char *name, const char *path) {
    auto_close int fd = openat(dir, name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    return search_content(path, fd);
}

static bool is_excluded(const WalkEntry *entry) {
    const char *glob = NULL;

    while ((glob = frame_field(search.arguments, "exclude", glob)))
        if (glob_matches(glob, entry->relative))
            return true;
    return false;
}

/* A search of / must not read /proc and /sys, whose files can block or have no end. */
static bool leads_into_kernel(const WalkEntry *entry) {
    struct statfs fs;

    if (!S_ISDIR(entry->st.st_mode) || entry->st.st_dev == search.top_device)
        return false;
    if (statfs(entry->path, &fs) < 0)
        return false;
    return fs.f_type == PROC_SUPER_MAGIC || fs.f_type == SYSFS_MAGIC;
}

static WalkStep search_entry(const WalkEntry *entry, void *userdata) {
    begin_matching();
    bool is_left_out = is_excluded(entry);
    bool is_wanted = !search.glob || glob_matches(search.glob, entry->relative);
    end_matching();

    if (is_left_out || leads_into_kernel(entry))
        return WALK_PASS_OVER;
    if (S_ISDIR(entry->st.st_mode) && entry->depth == TREE_DEPTH_MAX)
        search.skipped++;
    if (!is_wanted)
        return WALK_ON;

    if (!search.has_pattern && begin_match(entry->path))
        query_answer(&search.record);
    if (search.has_pattern && S_ISREG(entry->st.st_mode) &&
        search_file(entry->dir, entry->name, entry->path) < 0)
        search.skipped++;
    return search.stopped ? WALK_STOP : WALK_ON;
}

static int search_path(const char *path) {
    struct stat st;

    if (stat(path, &st) < 0)
        return -errno;
    if (S_ISREG(st.st_mode) && search.has_pattern) {
        int r = search_file(AT_FDCWD, path, path);
        if (r == -EILSEQ)
            search.skipped++;
        return r == -EILSEQ ? 0 : r;
    }

    search.top_device = st.st_dev;
    search.walk.visit = search_entry;
    search.walk.depth_max = TREE_DEPTH_MAX;
    return file_walk(&search.walk, path);
}

static int run_search(const char *path, Error *error) {
    const char *text = frame_field(search.arguments, "pattern", NULL);
    Error fault = {0};

    if (text) {
        bool is_literal = frame_number(search.arguments, "literal", 0);
        bool ignores_case = frame_number(search.arguments, "ignore_case", 0);

        begin_matching();
        int r = pattern_compile(text, is_literal, ignores_case, &search.pattern, &fault);
        end_matching();
        if (r < 0) {
            fields_add(&search.record, "bad_pattern", fault.message);
            return 0;
        }
        search.has_pattern = true;
    }

    int r = search_path(path);
    if (r < 0)
        return error_system(error, r, "cannot search %s", path);
    return 0;
}

static int set_limits(usec_t time) {
    struct itimerval timer = {
        .it_value = {.tv_sec = (time_t)(time / SECOND), .tv_usec = (long)(time % SECOND)}};

    /* The heap may be in any state after the jump, so the last record must need no more of it. */
    int r = query_reserve_answer();
    if (r < 0)
        return r;
    r = buffer_reserve(&search.record.buffer, LINK_CHUNK);
    if (r < 0)
        return r;

    if (setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_MAX, MEMORY_MAX}) < 0)
        return -errno;
    if (sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL) < 0)
        return -errno;
    return posix_result(setitimer(ITIMER_REAL, &timer, NULL));
}

int answer_search(const Query *query, Error *error) {
    static char path[PATH_MAX];

    search.arguments = &query->arguments;
    search.glob = frame_field(search.arguments, "glob", NULL);
    search.matches_left = frame_number(search.arguments, "limit", 0);
    int r = file_path_argument(search.arguments, "path", path, error);
    if (r < 0)
        return r;
    r = set_limits(frame_number(search.arguments, "patience", SECOND));
    if (r < 0)
        return error_system(error, r, "cannot limit the search");

    if (sigsetjmp(on_timeout, /* savemask= */ 1) != 0) {
        end_matching();
        search.stopped = "time";
    } else {
        int result = run_search(path, error);
        if (result < 0)
            return result;
    }

    fields_add(&search.record, "stopped", search.stopped ?: "");
    fields_add_number(&search.record, "skipped", search.skipped + search.walk.unreadable);
    query_answer(&search.record);
    return 0;
}
