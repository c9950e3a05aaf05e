/* Reading the tar that is a build's context. */
#pragma once

#include "tree-writer.h"

typedef struct BuildContext {
    int tar;
    uint64_t size_max;
    char **ignored; /* the patterns of its .dockerignore */
} BuildContext;

void build_context_done(BuildContext *context);

/* Checks the tar, and reads its list of files to ignore. If `dockerfile` is not NULL, it gives the text of
 * the file at that path, whose own list comes first. */
int build_context_read(BuildContext *context, const char *dockerfile, char **ret_text, Error *error);
/* A TreeProducer that takes the BuildContext. An ignored file never reaches the builder or its cache. */
int build_context_produce(TreeWriter *writer, void *userdata, Error *error);
