/* Hostile code may have chosen every byte of the stream. A record is taken from the input only once its name
 * and its target have arrived too, so the only state between records is the current file and folder. */
#include "tree-reader.h"

#include "tree-history.h"

/* What a step gives if it has consumed input, and has no event for it. */
#define STEP_AGAIN 2

struct TreeReader {
    uint64_t size_max, bytes, entries;
    TreeReport report;
    /* A second entry of one name could turn a folder into a link, or the reverse. It is NULL until the stream
     * has a second entry. */
    TreeHistory *history;
    bool has_ended;

    /* The current file. */
    bool in_file, in_pieces, is_unsized;
    uint64_t file_left;  /* How much of its size no record has covered yet. */
    uint64_t piece_left; /* How much of the current DATA or HOLE has not been passed on. */
    bool piece_is_hole;

    unsigned depth;
    size_t folder_sizes[TREE_DEPTH_MAX + 1]; /* For each depth, where an entry's name starts in `path`. */
    char path[TREE_PATH_MAX];                /* Of the last entry. */
    char target[PATH_MAX];
};

int tree_reader_new(uint64_t size_max, TreeReader **ret) {
    TreeReader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return -ENOMEM;
    reader->size_max = size_max;
    *ret = reader;
    return 0;
}

void tree_reader_free(TreeReader **reader) {
    if (*reader)
        free((*reader)->history);
    free(TAKE(*reader));
}

int tree_reader_senders_errno(const TreeReader *reader) {
    return reader->report.first_failed_errno;
}

static int malformed(Error *error) {
    return error_set(error, EPROTO, "the list of files is malformed");
}

static int senders_failure(TreeReader *reader, uint64_t code, Error *error) {
    tree_report_failed(&reader->report, reader->path, "", (int)(code & 0xff), /* at_sender= */ true);
    return tree_report_check(&reader->report, reader->size_max, error);
}

static int count_bytes(TreeReader *reader, uint64_t size, Error *error) {
    if (size <= reader->size_max - reader->bytes) {
        reader->bytes += size;
        return 0;
    }
    tree_report_too_large(&reader->report, reader->path, "", reader->is_unsized ? reader->bytes : size);
    return tree_report_check(&reader->report, reader->size_max, error);
}

/* Inside a file */

static int pass_piece(TreeReader *reader, Buffer *input, TreeEvent *ret) {
    static const uint8_t zeroes[16 * KIB];

    size_t size = MIN(reader->piece_left, reader->piece_is_hole ? sizeof zeroes : buffer_size(input));
    if (size == 0)
        return 0;
    *ret = (TreeEvent){.type = TREE_EVENT_DATA, .path = reader->path, .data = zeroes, .size = size};
    if (!reader->piece_is_hole) {
        ret->data = buffer_data(input);
        buffer_consume(input, size);
    }
    reader->piece_left -= size;
    return 1;
}

static int end_file(TreeReader *reader, TreeEvent *ret) {
    reader->in_file = false;
    *ret = (TreeEvent){.type = TREE_EVENT_FILE_END, .path = reader->path};
    return 1;
}

static int on_record_inside_file(TreeReader *reader, const TreeRecord *record, TreeEvent *ret, Error *error) {
    if (record->name_size != 0)
        return malformed(error);
    if (record->type == TREE_END_FILE && record->size != 0)
        return senders_failure(reader, record->size, error);
    if (record->type == TREE_END_FILE)
        return reader->file_left == 0 ? end_file(reader, ret) : malformed(error);
    if ((record->type != TREE_DATA && record->type != TREE_HOLE) || record->size == 0)
        return malformed(error);

    if (reader->is_unsized) {
        int r = count_bytes(reader, record->size, error);
        if (r < 0)
            return r;
    } else if (record->size > reader->file_left)
        return malformed(error);
    else
        reader->file_left -= record->size;
    reader->piece_left = record->size;
    reader->piece_is_hole = record->type == TREE_HOLE;
    return STEP_AGAIN;
}

/* Entries */

static int set_path(TreeReader *reader, const uint8_t *name, size_t size, Error *error) {
    size_t at = reader->folder_sizes[reader->depth];

    if (reader->entries == TREE_ENTRIES_MAX)
        return error_set(error, EFBIG, "more than the limit of %d files and folders", TREE_ENTRIES_MAX);
    if (reader->entries == 1 && tree_history_new(&reader->history) < 0)
        return error_oom(error);
    if (reader->entries > 0)
        tree_history_add(reader->history, reader->path, "", TREE_ENTRY_WRITTEN);
    reader->entries++;

    if (at > 0)
        reader->path[at - 1] = '/';
    memcpy(reader->path + at, name, size);
    reader->path[at + size] = '\0';
    if (!tree_is_one_component(reader->path + at, size))
        return malformed(error);
    return 0;
}

static int begin_file(TreeReader *reader, const TreeRecord *record, TreeEvent *event, Error *error) {
    reader->in_pieces = record->type == TREE_BEGIN_FILE;
    reader->is_unsized = reader->in_pieces && (record->mode & TREE_UNSIZED);
    if (reader->is_unsized && record->size > 0)
        return malformed(error);
    int r = count_bytes(reader, record->size, error);
    if (r < 0)
        return r;

    reader->in_file = true;
    reader->file_left = reader->in_pieces ? record->size : 0;
    reader->piece_left = reader->in_pieces ? 0 : record->size;
    reader->piece_is_hole = false;
    event->type = TREE_EVENT_FILE;
    event->size = reader->is_unsized ? TREE_SIZE_UNKNOWN : record->size;
    return 1;
}

static int enter_folder(TreeReader *reader, TreeEvent *event, Error *error) {
    if (reader->depth == TREE_DEPTH_MAX)
        return malformed(error);
    reader->depth++;
    reader->folder_sizes[reader->depth] = strlen(reader->path) + 1;
    event->type = TREE_EVENT_FOLDER;
    return 1;
}

static int pass_link(TreeReader *reader, const uint8_t *target, size_t size, TreeEvent *event) {
    memcpy(reader->target, target, size);
    reader->target[size] = '\0';
    if (reader->target[0] == '\0' || !tree_target_stays_inside(reader->target, reader->depth))
        return STEP_AGAIN;
    event->type = TREE_EVENT_LINK;
    event->data = reader->target;
    return 1;
}

/* `rest` is the name, and after it a link's target. */
static int on_entry(TreeReader *reader, const TreeRecord *record, const uint8_t *rest, TreeEvent *ret,
                    Error *error) {
    int r = set_path(reader, rest, record->name_size, error);
    if (r < 0)
        return r;
    if (record->type == TREE_UNREADABLE)
        return senders_failure(reader, record->size, error);
    if (reader->history && tree_history_find(reader->history, reader->path) != TREE_ENTRY_UNKNOWN)
        return malformed(error);

    *ret = (TreeEvent){.path = reader->path, .mode = record->mode & 0777, .mtime = record->mtime_seconds};
    switch (record->type) {
    case TREE_FILE:
    case TREE_BEGIN_FILE:
        return begin_file(reader, record, ret, error);
    case TREE_DIRECTORY:
        return enter_folder(reader, ret, error);
    case TREE_SYMLINK:
        return pass_link(reader, rest + record->name_size, record->size, ret);
    case TREE_SPECIAL:
        return STEP_AGAIN;
    default:
        return malformed(error);
    }
}

static int on_record(TreeReader *reader, const TreeRecord *record, const uint8_t *rest, TreeEvent *ret,
                     Error *error) {
    if (reader->in_file)
        return on_record_inside_file(reader, record, ret, error);
    if (record->name_size > 0)
        return on_entry(reader, record, rest, ret, error);

    if (record->type == TREE_LEAVE && reader->depth > 0) {
        reader->depth--;
        return STEP_AGAIN;
    }
    if (record->type != TREE_END || reader->depth > 0)
        return malformed(error);
    reader->has_ended = true;
    *ret = (TreeEvent){.type = TREE_EVENT_END, .path = ""};
    return 1;
}

static int step(TreeReader *reader, Buffer *input, TreeEvent *ret, Error *error) {
    TreeRecord record;

    if (reader->has_ended)
        return buffer_size(input) > 0 ? malformed(error) : 0;
    if (reader->piece_left > 0)
        return pass_piece(reader, input, ret);
    if (reader->in_file && !reader->in_pieces)
        return end_file(reader, ret);

    if (buffer_size(input) < sizeof record)
        return 0;
    memcpy(&record, buffer_data(input), sizeof record);
    uint64_t target_size = record.type == TREE_SYMLINK ? record.size : 0;
    if (record.name_size > NAME_MAX || target_size >= sizeof reader->target)
        return malformed(error);
    size_t size = sizeof record + record.name_size + target_size;
    if (buffer_size(input) < size)
        return 0;

    int r = on_record(reader, &record, buffer_data(input) + sizeof record, ret, error);
    buffer_consume(input, size);
    return r;
}

int tree_reader_next(TreeReader *reader, Buffer *input, TreeEvent *ret, Error *error) {
    int r = STEP_AGAIN;

    while (r == STEP_AGAIN)
        r = step(reader, input, ret, error);
    return r;
}
