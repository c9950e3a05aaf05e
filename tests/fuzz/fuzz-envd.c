/* What the front for E2B reads in envd's place: Connect's frames, multipart bodies, and a guest's entries. */
#include "connect-frames.h"
#include "envd-entries.h"
#include "file-records.h"
#include "fuzz.h"
#include "multipart.h"

/* Each of these two writes down all that its parser gives, and returns whether the input was accepted. */

static bool read_frames(Input input, size_t piece_size, Buffer *out) {
    auto_buffer Buffer in = {0};

    while (input.left > 0) {
        Input piece = take_bytes(&input, piece_size);

        collect(piece.at, piece.left, &in);
        for (;;) {
            auto_json json_t *message = NULL;
            Error error = {0};

            int r = connect_take_frame(&in, &message, &error);
            if (!accepted(r, &error))
                return false;
            if (r == 0)
                break;
            REQUIRE(json_is_object(message) && connect_put_frame(out, CONNECT_MESSAGE, message) == 0);
        }
    }
    return buffer_size(&in) == 0;
}

static void note_event(const MultipartEvent *event, bool *is_in_part, Buffer *out) {
    REQUIRE(*is_in_part == (event->type != MULTIPART_PART));
    *is_in_part = event->type != MULTIPART_PART_END;

    if (event->type == MULTIPART_DATA) {
        REQUIRE(event->size > 0);
        collect(event->data, event->size, out);
        return;
    }
    auto_free char *mark = text_format("<%d|%s|%s>", event->type, event->name ?: "", event->filename ?: "");
    collect(mark, strlen(mark), out);
}

static bool read_parts(Input input, size_t piece_size, Buffer *out) {
    ON_EXIT(multipart_done) MultipartReader reader = {0};
    auto_free char *content_type = take_line(&input);
    bool is_in_part = false;
    Error error = {0};

    int r = multipart_begin(&reader, content_type, &error);
    while (r >= 0 && input.left > 0) {
        Input piece = take_bytes(&input, piece_size);
        MultipartEvent event;

        REQUIRE(multipart_add(&reader, piece.at, piece.left, &error) == 0);
        while ((r = multipart_next(&reader, &event, &error)) > 0)
            note_event(&event, &is_in_part, out);
        REQUIRE(r < 0 || reader.state == MULTIPART_ENDED ||
                buffer_size(&reader.pending) <= MULTIPART_HEAD_MAX);
    }
    if (r >= 0)
        r = multipart_finish(&reader, &error);
    REQUIRE(r < 0 || !is_in_part);
    return accepted(r, &error);
}

static void require_one_reading(bool (*read_all)(Input, size_t, Buffer *), Input input) {
    size_t piece_size = 1 + take_byte(&input) % 32;
    auto_buffer Buffer whole = {0}, split = {0};

    REQUIRE(read_all(input, SIZE_MAX, &whole) == read_all(input, piece_size, &split));
    REQUIRE(same_bytes(input_of(&whole), input_of(&split)));
}

static void fuzz_frames(Input input) {
    require_one_reading(read_frames, input);
}

static void fuzz_parts(Input input) {
    require_one_reading(read_parts, input);
}

/* Whatever lib/client accepts of a guest can be worded. Each line of the input is a field. */
static void fuzz_entry(Input input) {
    ON_EXIT(fields_done) Fields fields = {0};

    while (input.left > 0) {
        auto_free char *line = take_line(&input);
        collect(line, strlen(line) + 1, &fields.buffer);
    }
    Frame record = fields_as_frame(&fields);

    auto_json json_t *entry = file_entry_from_record(&record), *event = file_event_from_record(&record);
    auto_json json_t *worded = entry ? envd_entry(entry) : json_null();
    auto_json json_t *written = entry ? envd_written_file(entry) : json_null();
    auto_json json_t *change = event ? envd_file_event(event) : json_null();
    REQUIRE(worded && written && change);
}

void fuzz_one(Input input) {
    fuzz_choose((const Parser[]){{'c', fuzz_frames}, {'m', fuzz_parts}, {'e', fuzz_entry}, {0}}, input);
}
