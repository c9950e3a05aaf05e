/* Decompresses an HTTP body as it arrives, and tells whether it has reached its proper end. */
#pragma once

#include "base.h"

typedef struct Inflater Inflater;

/* Takes the next decompressed bytes, of which there is at least one. */
typedef int (*InflaterSink)(void *userdata, const uint8_t *bytes, size_t size);

/* `coding` is the value of Content-Encoding. Any but gzip and deflate gives -EOPNOTSUPP. */
int inflater_new(const char *coding, Inflater **ret);
void inflater_free(Inflater *inflater);

/* Returns the sink's error, or -EBADMSG for bytes that are damaged or do not match their checksum. */
int inflater_feed(Inflater *inflater, const uint8_t *bytes, size_t size, InflaterSink sink, void *userdata);
bool inflater_is_complete(const Inflater *inflater);
