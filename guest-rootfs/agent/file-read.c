/* Sends a file, a range of one, or a folder's contents. The answer is an extended tree stream, not records.
 */
#include "file-entry.h"
#include "file-questions.h"
#include "file-walk.h"
#include "file.h"
#include "format.h"
#include "text.h"
#include "tree-pack-file.h"
#include "tree-pack.h"

/* The name of a single file in the stream. */
#define FILE_NAME "file"

static TreeWriter *output_writer(void) {
    static int output = STDOUT_FILENO;
    static TreeWriter writer;

    writer.sink = tree_sink_fd;
    writer.userdata = &output;
    writer.extended = true;
    return &writer;
}

/* A file of the kernel's has no true size, so it is read until it ends. */
static int send_unsized_range(TreeWriter *writer, int fd, uint64_t offset, uint64_t length) {
    char block[LINK_CHUNK];

    while (length > 0 && writer->result >= 0) {
        ssize_t n = pread(fd, block, MIN(length, sizeof block), (off_t)offset);
        if (n <= 0)
            return posix_result((int)n);
        tree_writer_data(writer, block, (size_t)n);
        offset += (uint64_t)n;
        length -= (uint64_t)n;
    }
    return 0;
}

static void send_range(TreeWriter *writer, int fd, struct stat *st, const Frame *arguments) {
    uint64_t size = (uint64_t)st->st_size;
    uint64_t offset = frame_number(arguments, "offset", 0);
    uint64_t length = frame_number(arguments, "length", UINT64_MAX);
    int r;

    if (frame_number(arguments, "from_end", 0))
        offset = size - MIN(offset, size);

    /* The files of /proc claim to be empty, and those of /sys claim a page. */
    if (st->st_blocks == 0 && size <= LINK_CHUNK) {
        tree_writer_begin_unsized_file(writer, FILE_NAME, st);
        r = send_unsized_range(writer, fd, offset, length);
    } else {
        offset = MIN(offset, size);
        length = MIN(length, size - offset);
        st->st_size = (off_t)length;
        tree_writer_begin_file(writer, FILE_NAME, st);
        r = tree_writer_data_from(writer, fd, offset, length);
    }
    tree_writer_end_file(writer, FILE_NAME, r);
}

/* Without "home", the path is left as it is, as a copy leaves it. So "file/" is an error. */
static int take_path(const Frame *arguments, char ret[static PATH_MAX], Error *error) {
    const char *given = frame_field(arguments, "path", NULL) ?: "";

    if (frame_field(arguments, "home", NULL) || strlen(given) >= PATH_MAX)
        return file_path_argument(arguments, "path", ret, error);
    snprintf(ret, PATH_MAX, "%s", given);
    return 0;
}

int answer_read(const Query *query, Error *error) {
    TreeWriter *writer = output_writer();
    char path[PATH_MAX], name[NAME_MAX + 1];
    struct stat st;

    int r = take_path(&query->arguments, path, error);
    if (r < 0)
        return r;
    /* A device or a FIFO is never opened. */
    if (stat(path, &st) < 0)
        return error_system(error, errno, "cannot read %s", path);
    if (S_ISDIR(st.st_mode))
        return error_system(error, EISDIR, "cannot read %s", path);
    if (!S_ISREG(st.st_mode))
        return error_set(error, ENXIO, "cannot read %s: it is a device, FIFO or socket", path);
    auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return error_system(error, errno, "cannot read %s", path);

    tree_top_name(path, name);
    if (frame_field(&query->arguments, "offset", NULL))
        send_range(writer, fd, &st, &query->arguments);
    else
        (void)tree_pack_file(writer, name, fd);
    return tree_writer_finish(writer);
}

typedef struct Survey {
    uint64_t size_max, bytes, entries;
    int result;
    Error *error;
} Survey;

static int check_entry(Survey *survey, const WalkEntry *entry) {
    bool is_folder = S_ISDIR(entry->st.st_mode);

    survey->entries++;
    if (survey->entries > TREE_ENTRIES_MAX)
        return error_set(survey->error, E2BIG, "more than the limit of %d files and folders",
                         TREE_ENTRIES_MAX);
    if (!is_folder && !S_ISREG(entry->st.st_mode))
        return 0;
    if (faccessat(entry->dir, entry->name, R_OK, 0) < 0 && errno != ENOENT)
        return error_system(survey->error, errno, "cannot read %s", entry->relative);
    if (is_folder)
        return 0;

    survey->bytes += (uint64_t)entry->st.st_size;
    if (survey->bytes > survey->size_max)
        return error_set(survey->error, EFBIG, "%.400s would take the files past the limit of %s in all",
                         entry->relative, format_size(survey->size_max).text);
    return 0;
}

static WalkStep survey_entry(const WalkEntry *entry, void *userdata) {
    Survey *survey = userdata;

    survey->result = check_entry(survey, entry);
    return survey->result < 0 ? WALK_STOP : WALK_ON;
}

/* A download that has begun can only be cut off, with no reason given. So the failures that can be foreseen
 * are looked for first, which reads no file. */
int answer_pack(const Query *query, Error *error) {
    Survey survey = {.size_max = frame_number(&query->arguments, "size_max", UINT64_MAX), .error = error};
    Walk walk = {.visit = survey_entry, .userdata = &survey, .depth_max = TREE_DEPTH_MAX};
    char path[PATH_MAX];

    int r = take_path(&query->arguments, path, error);
    if (r < 0)
        return r;
    r = file_walk(&walk, path);
    if (r < 0)
        return error_system(error, r, "cannot read %s", path);
    if (survey.result < 0)
        return survey.result;

    auto_free char *contents = text_format("%s/.", path);
    if (!contents)
        return error_oom(error);
    return tree_pack(contents, output_writer(), error);
}
