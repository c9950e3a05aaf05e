/* Collects a command's output, and cuts it to what a model can take: its head and its tail. */
#pragma once

#include "buffer.h"

#define OUTPUT_SHOWN_MAX (16 * KIB)
/* Of an output that is longer than this, only the start and the tail are kept. */
#define OUTPUT_KEPT_MAX (4 * MIB)

/* All zeroes is empty. */
typedef struct LongOutput {
    Buffer start; /* The first OUTPUT_KEPT_MAX bytes. */
    Buffer tail;
    uint64_t size;
} LongOutput;

void long_output_done(LongOutput *output);
int long_output_add(LongOutput *output, const void *data, size_t size);
/* Adds the text as lines of its own. */
int long_output_add_lines(LongOutput *output, const char *text, size_t size);

static inline bool long_output_is_cut(const LongOutput *output) {
    return output->size > OUTPUT_SHOWN_MAX;
}

/* Appends the text to show. If that is cut, a line in the middle says how to read the rest. `path` is the
 * guest's file that has output->start, or NULL if there is none. */
int long_output_show(const LongOutput *output, const char *path, Buffer *shown);

/* Returns how many of the bytes remain once a character that is cut short has been taken off their end. */
size_t whole_characters(const uint8_t *bytes, size_t size);
