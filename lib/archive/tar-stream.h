/* Turns the events of a tree stream into a tar, a piece at a time. As in tar-writer.h, a header has no owner.
 */
#pragma once

#include "tree-reader.h"

typedef struct TarStream TarStream;

/* The tar is appended to `output`, which must outlive the stream. */
int tar_stream_new(Buffer *output, TarStream **ret, Error *error);
void tar_stream_free(TarStream **stream);

/* Only TREE_EVENT_END writes the blocks that end a tar. */
int tar_stream_add(TarStream *stream, const TreeEvent *event, Error *error);
