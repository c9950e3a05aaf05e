/* The tools that read, write, edit and search files. Every path is the guest's, and only the guest opens it.
 */
#include "tool-files.h"

#include "client-read.h"
#include "client-text.h"
#include "client-write.h"
#include "format.h"
#include "long-output.h"
#include "text-page.h"
#include "tool-call.h"

/* How far into a file a line is looked for. */
#define READ_SIZE_MAX (64 * MIB)
#define MATCHES_MAX 200
#define SEARCH_TIME (20 * SECOND)

#define PATH_ARGUMENT                                                                                        \
    { "path", MEMBER_TEXT, .is_required = true }

static FileTarget target_of(const ToolCall *call) {
    return (FileTarget){.path = json_get_text(call->arguments, "path", ".")};
}

static int connect_for_path(ToolCall *call, Error *error) {
    size_t length = strlen(target_of(call).path);

    if (length == 0 || length >= PATH_MAX)
        return tool_refuse(error, "path must have 1 to %d bytes", PATH_MAX - 1);
    return tool_connect(call, error);
}

/* Reading */

typedef struct Reading {
    TextPage page;
    Buffer start; /* Enough of the file to hold an image. */
    uint64_t size;
} Reading;

static void reading_done(Reading *reading) {
    text_page_done(&reading->page);
    buffer_done(&reading->start);
}

static const char *image_type_of(const Reading *reading) {
    return tool_image_type(buffer_data(&reading->start), buffer_size(&reading->start));
}

static bool has_enough(const Reading *reading) {
    if (image_type_of(reading))
        return reading->size > TOOL_IMAGE_SIZE_MAX;
    return reading->page.is_full;
}

static int take_data(Reading *reading, const TreeEvent *event) {
    if (reading->size <= TOOL_IMAGE_SIZE_MAX) {
        int r = buffer_append(&reading->start, event->data, event->size);
        if (r < 0)
            return r;
    }
    reading->size += event->size;
    return text_page_add(&reading->page, event->data, event->size);
}

static int read_enough(const ToolCall *call, Reading *reading, Error *error) {
    FileRange range = {.length = READ_SIZE_MAX};
    FileTarget target = target_of(call);
    auto_read FileRead read = {0};
    TreeEvent event = {0};

    int r = client_read_file(call->sandbox->connection, &target, &range, READ_SIZE_MAX, &read, error);
    if (r < 0)
        return r;
    while (event.type != TREE_EVENT_END && !has_enough(reading)) {
        r = client_read_next(&read, &event, error);
        if (r < 0)
            return r;
        if (event.type == TREE_EVENT_DATA && take_data(reading, &event) < 0)
            return error_oom(error);
    }
    return 0;
}

static int show_image(ToolCall *call, const Reading *reading, Error *error) {
    if (!tool_add_image(call, &reading->start))
        return tool_refuse(error, "the image has more than %s; save a smaller copy and read that",
                           format_size(MIN(TOOL_IMAGE_SIZE_MAX, call->sandbox->image_bytes_max)).text);

    json_t *text = json_sprintf("(%s, %" PRIu64 " bytes)", image_type_of(reading), reading->size);
    return tool_set_result(call, text, json_pack("{s:O}", "content", text), error);
}

static void note_rest_of_file(ToolCall *call, const Reading *reading) {
    const TextPage *page = &reading->page;

    if (page->is_cut)
        tool_note(call,
                  "Line %" PRIu64 " is cut after %zu bytes. Read its rest with shell, using sed and cut.",
                  page->lines_passed, buffer_size(&page->text));
    if (page->is_full)
        tool_note(call, "To read on, call again with offset %" PRIu64 ".", page->lines_passed + 1);
    else if (reading->size == READ_SIZE_MAX)
        tool_note(call,
                  "This tool reads only a file's first %s. Read the rest with shell, using tail or sed.",
                  format_size(READ_SIZE_MAX).text);
    else if (reading->size > 0 && buffer_size(&page->text) == 0)
        tool_note(call, "The file ends before line %" PRIu64 ".", page->first);
}

static int show_page(ToolCall *call, const Reading *reading, Error *error) {
    const TextPage *page = &reading->page;

    if (memchr(buffer_data(&page->text), '\0', buffer_size(&page->text)))
        return tool_refuse(error, "the file is neither text nor an image; look at it with shell, using od");
    note_rest_of_file(call, reading);

    json_t *text = tool_text(&page->text);
    json_t *next = page->is_full ? json_integer((json_int_t)page->lines_passed + 1) : NULL;
    return tool_set_result(call, text, json_pack("{s:O,s:o*}", "content", text, "next_offset", next), error);
}

static int read_file(ToolCall *call, Error *error) {
    ON_EXIT(reading_done) Reading reading = {0};

    reading.page.first = json_get_number(call->arguments, "offset", 1);
    reading.page.limit = json_get_number(call->arguments, "limit", UINT64_MAX);
    int r = connect_for_path(call, error);
    if (r < 0)
        return r;
    r = read_enough(call, &reading, error);
    if (r < 0)
        return r;
    if (image_type_of(&reading))
        return show_image(call, &reading, error);
    return show_page(call, &reading, error);
}

const Tool tool_read_file = {
    .name = "read_file",
    .description =
        "Read a text file in the sandbox, or view an image file. In all file tools, a relative path "
        "starts at /workspace.",
    .arguments =
        {
            PATH_ARGUMENT,
            {"offset", MEMBER_NUMBER, "First line, from 1"},
            {"limit", MEMBER_NUMBER, "Number of lines"},
        },
    .results = {{"content", MEMBER_TEXT, .is_required = true}, {"next_offset", MEMBER_NUMBER}},
    .traits = TOOL_READS_ONLY,
    .run = read_file,
};

/* Writing */

static int write_file(ToolCall *call, Error *error) {
    const json_t *content = json_object_get(call->arguments, "content");
    size_t size = json_string_length(content);
    const char *path = target_of(call).path;
    auto_json json_t *entry = NULL;

    if (text_suffix(path, "/"))
        return tool_refuse(error, "path must name a file, and so cannot end in a slash");
    int r = connect_for_path(call, error);
    if (r < 0)
        return r;
    r = client_write_whole(call->sandbox->connection, path, json_string_value(content), size, &entry, error);
    if (r < 0)
        return r;

    json_t *text = json_sprintf("Wrote %zu bytes to %s.", size, json_get_text(entry, "path", path));
    return tool_set_result(call, text, json_pack("{s:I}", "bytes", (json_int_t)size), error);
}

const Tool tool_write_file = {
    .name = "write_file",
    .description =
        "Create or replace a whole file in the sandbox, and its folders. Use it instead of quoting "
        "text in shell.",
    .arguments = {PATH_ARGUMENT, {"content", MEMBER_TEXT, .is_required = true}},
    .results = {{"bytes", MEMBER_NUMBER, .is_required = true}},
    .traits = TOOL_DESTROYS | TOOL_IS_IDEMPOTENT,
    .run = write_file,
};

static int edit_file(ToolCall *call, Error *error) {
    EditOptions edit = {
        .old_text = json_get_text(call->arguments, "old_text", ""),
        .new_text = json_get_text(call->arguments, "new_text", ""),
        .all = json_get_flag(call->arguments, "all"),
    };
    FileTarget target = target_of(call);
    json_t *report = NULL;

    if (edit.old_text[0] == '\0')
        return tool_refuse(error, "old_text is empty; write_file makes a new file");
    int r = connect_for_path(call, error);
    if (r < 0)
        return r;
    r = client_edit(call->sandbox->connection, &target, &edit, &report, error);
    if (r < 0)
        return r;

    uint64_t count = json_get_number(report, "replaced", 0);
    json_t *text = json_sprintf("Replaced %" PRIu64 " occurrence%s.", count, count == 1 ? "" : "s");
    return tool_set_result(call, text, report, error);
}

const Tool tool_edit_file = {
    .name = "edit_file",
    .description = "Change part of a file in the sandbox. old_text must match exactly, and only once unless "
                   "all is true.",
    .arguments =
        {
            PATH_ARGUMENT,
            {"old_text", MEMBER_TEXT, .is_required = true},
            {"new_text", MEMBER_TEXT, .is_required = true},
            {"all", MEMBER_FLAG},
        },
    .results = {{"replaced", MEMBER_NUMBER, .is_required = true}},
    .traits = TOOL_DESTROYS,
    .run = edit_file,
};

/* Searching */

/* Returns a line as grep -n prints it. */
static char *format_match(const json_t *match) {
    const char *path = json_get_text(match, "path", ""), *text = json_get_text(match, "text", NULL);

    if (!text)
        return text_format("%s\n", path);
    return text_format("%s:%" PRIu64 ":%s\n", path, json_get_number(match, "line", 0), text);
}

/* Returns how many of the matches fit. */
static ssize_t format_matches(const json_t *matches, Buffer *lines) {
    size_t count = 0;

    for (; count < json_array_size(matches); count++) {
        auto_free char *line = format_match(json_array_get(matches, count));
        if (!line)
            return -ENOMEM;
        if (buffer_size(lines) + strlen(line) > OUTPUT_SHOWN_MAX)
            break;
        if (buffer_append(lines, line, strlen(line)) < 0)
            return -ENOMEM;
    }
    return (ssize_t)count;
}

static int show_matches(ToolCall *call, const json_t *found, Error *error) {
    const json_t *matches = json_object_get(found, "matches");
    ON_EXIT(buffer_done) Buffer lines = {0};

    ssize_t count = format_matches(matches, &lines);
    if (count < 0)
        return error_oom(error);
    bool is_complete = json_get_flag(found, "complete") && (size_t)count == json_array_size(matches);
    if (!is_complete)
        tool_note(call, "The search stopped at a limit, so there may be more. Narrow path, glob or pattern.");
    else if (count == 0)
        tool_note(call, "Nothing matches.");

    json_t *text = tool_text(&lines);
    return tool_set_result(call, text, json_pack("{s:O,s:b}", "matches", text, "complete", is_complete),
                           error);
}

static int search_files(ToolCall *call, Error *error) {
    SearchOptions search = {
        .glob = json_get_text(call->arguments, "glob", NULL),
        .excluded = (char *[]){".git", NULL},
        .pattern = json_get_text(call->arguments, "pattern", NULL),
        .ignores_case = json_get_flag(call->arguments, "ignore_case"),
        .limit = MATCHES_MAX,
        .time = SEARCH_TIME,
    };
    FileTarget target = target_of(call);
    auto_json json_t *found = NULL;

    int r = connect_for_path(call, error);
    if (r < 0)
        return r;
    r = client_search(call->sandbox->connection, &target, &search, &found, error);
    if (r < 0)
        return r;
    return show_matches(call, found, error);
}

const Tool tool_search_files = {
    .name = "search_files",
    .description = "Find lines in the sandbox's files, as path:line:text. Without a pattern, list files.",
    .arguments =
        {
            {"pattern", MEMBER_TEXT, "As for grep -E"},
            {"path", MEMBER_TEXT, "Folder or file"},
            {"glob", MEMBER_TEXT, "Such as *.py"},
            {"ignore_case", MEMBER_FLAG},
        },
    .results = {{"matches", MEMBER_TEXT, .is_required = true},
                {"complete", MEMBER_FLAG, .is_required = true}},
    .traits = TOOL_READS_ONLY,
    .run = search_files,
};
