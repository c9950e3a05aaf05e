#include "long-output.h"

#include "format.h"
#include "text.h"

#define PART_SIZE (OUTPUT_SHOWN_MAX / 2)
/* A part gives up this much at most in order to be made of whole lines. */
#define LINE_SEARCH_MAX KIB
#define CHARACTER_SIZE_MAX 4

void long_output_done(LongOutput *output) {
    buffer_done(&output->start);
    buffer_done(&output->tail);
}

int long_output_add(LongOutput *output, const void *data, size_t size) {
    size_t room = OUTPUT_KEPT_MAX - buffer_size(&output->start);
    size_t last = MIN(size, PART_SIZE);

    int r = buffer_append(&output->start, data, MIN(size, room));
    if (r < 0)
        return r;
    r = buffer_append(&output->tail, (const uint8_t *)data + size - last, last);
    if (r < 0)
        return r;
    if (buffer_size(&output->tail) > PART_SIZE)
        buffer_consume(&output->tail, buffer_size(&output->tail) - PART_SIZE);
    output->size += size;
    return 0;
}

static int end_line(LongOutput *output) {
    size_t size = buffer_size(&output->tail);

    if (size == 0 || buffer_data(&output->tail)[size - 1] == '\n')
        return 0;
    return long_output_add(output, "\n", 1);
}

int long_output_add_lines(LongOutput *output, const char *text, size_t size) {
    int r = end_line(output);
    if (r < 0)
        return r;
    r = long_output_add(output, text, size);
    if (r < 0)
        return r;
    return end_line(output);
}

static bool continues_character(uint8_t byte) {
    return (byte & 0xc0) == 0x80;
}

size_t whole_characters(const uint8_t *bytes, size_t size) {
    uint32_t code;

    for (size_t back = 1; back < CHARACTER_SIZE_MAX && back <= size; back++) {
        const uint8_t *first = bytes + size - back;
        if (!continues_character(*first))
            return utf8_character(first, back, &code) > 0 ? size : size - back;
    }
    return size;
}

static size_t size_of_head(const uint8_t *start) {
    const uint8_t *newline = memrchr(start + PART_SIZE - LINE_SEARCH_MAX, '\n', LINE_SEARCH_MAX);

    return newline ? (size_t)(newline + 1 - start) : whole_characters(start, PART_SIZE);
}

static size_t start_of_tail(const uint8_t *tail) {
    const uint8_t *newline = memchr(tail, '\n', LINE_SEARCH_MAX);
    size_t skipped = 0;

    if (newline)
        return (size_t)(newline + 1 - tail);
    while (skipped < CHARACTER_SIZE_MAX - 1 && continues_character(tail[skipped]))
        skipped++;
    return skipped;
}

static size_t count_newlines(const uint8_t *bytes, size_t size) {
    size_t count = 0;

    for (size_t i = 0; i < size; i++)
        count += bytes[i] == '\n';
    return count;
}

static char *describe_gap(const LongOutput *output, const char *path, size_t head_size, uint64_t left_out) {
    const uint8_t *head = buffer_data(&output->start);
    const char *separator = head[head_size - 1] == '\n' ? "" : "\n";
    size_t line = count_newlines(head, head_size) + 1;
    char kept[64] = "The whole output is";

    if (!path)
        return text_format("%s[... %" PRIu64
                           " bytes are left out, and could not be kept. To see them, run it "
                           "again with less output. ...]\n",
                           separator, left_out);
    if (output->size > OUTPUT_KEPT_MAX)
        snprintf(kept, sizeof kept, "The first %s of the output are", format_size(OUTPUT_KEPT_MAX).text);
    return text_format("%s[... %" PRIu64 " bytes are left out. %s in %s: read on with read_file and offset "
                       "%zu, or use search_files. ...]\n",
                       separator, left_out, kept, path, line);
}

int long_output_show(const LongOutput *output, const char *path, Buffer *shown) {
    const uint8_t *start = buffer_data(&output->start), *tail = buffer_data(&output->tail);

    if (!long_output_is_cut(output))
        return buffer_append(shown, start, buffer_size(&output->start));

    size_t head_size = size_of_head(start);
    size_t tail_size = PART_SIZE - start_of_tail(tail);
    auto_free char *gap = describe_gap(output, path, head_size, output->size - head_size - tail_size);
    if (!gap)
        return -ENOMEM;

    int r = buffer_append(shown, start, head_size);
    if (r < 0)
        return r;
    r = buffer_append(shown, gap, strlen(gap));
    if (r < 0)
        return r;
    return buffer_append(shown, tail + PART_SIZE - tail_size, tail_size);
}
