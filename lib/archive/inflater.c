/* Decompresses gzip and deflate with zlib. */
#include "inflater.h"

#include <strings.h>

#define ZLIB_CONST
#include <zlib.h>

#define OUTPUT_SIZE (32 * KIB)
/* These values of zlib's windowBits choose the format around the compressed data. */
#define FORMAT_GZIP_OR_ZLIB (MAX_WBITS + 32)
#define FORMAT_RAW (-MAX_WBITS)

struct Inflater {
    z_stream stream;
    bool may_be_raw; /* The coding is deflate, and its first byte has not been seen yet. */
    bool complete;
};

int inflater_new(const char *coding, Inflater **ret) {
    bool is_gzip = strcasecmp(coding, "gzip") == 0 || strcasecmp(coding, "x-gzip") == 0;
    bool is_deflate = strcasecmp(coding, "deflate") == 0;

    if (!is_gzip && !is_deflate)
        return -EOPNOTSUPP;
    auto_free Inflater *inflater = calloc(1, sizeof *inflater);
    if (!inflater)
        return -ENOMEM;
    if (inflateInit2(&inflater->stream, FORMAT_GZIP_OR_ZLIB) != Z_OK)
        return -ENOMEM;
    inflater->may_be_raw = is_deflate;
    *ret = TAKE(inflater);
    return 0;
}

void inflater_free(Inflater *inflater) {
    if (!inflater)
        return;
    (void)inflateEnd(&inflater->stream);
    free(inflater);
}

/* HTTP's deflate is zlib's format, whose first byte names the method. Some servers leave that header out. */
static void detect_raw_deflate(Inflater *inflater, uint8_t first_byte) {
    inflater->may_be_raw = false;
    if ((first_byte & 0x0f) != Z_DEFLATED)
        (void)inflateReset2(&inflater->stream, FORMAT_RAW);
}

static int inflate_once(Inflater *inflater, InflaterSink sink, void *userdata) {
    static uint8_t output[OUTPUT_SIZE];
    z_stream *stream = &inflater->stream;

    /* One gzip stream may follow another. */
    if (inflater->complete)
        (void)inflateReset(stream);
    stream->next_out = output;
    stream->avail_out = sizeof output;
    int code = inflate(stream, Z_NO_FLUSH);
    inflater->complete = code == Z_STREAM_END;
    /* Z_BUF_ERROR only means that more input is needed. */
    if (code != Z_OK && code != Z_STREAM_END && code != Z_BUF_ERROR)
        return -EBADMSG;

    size_t size = sizeof output - stream->avail_out;
    if (size == 0)
        return 0;
    return sink(userdata, output, size);
}

int inflater_feed(Inflater *inflater, const uint8_t *bytes, size_t size, InflaterSink sink, void *userdata) {
    z_stream *stream = &inflater->stream;
    bool has_more_output = false;

    if (inflater->may_be_raw && size > 0)
        detect_raw_deflate(inflater, bytes[0]);
    stream->next_in = bytes;
    stream->avail_in = (uInt)size;
    while (stream->avail_in > 0 || has_more_output) {
        int r = inflate_once(inflater, sink, userdata);
        if (r < 0)
            return r;
        has_more_output = stream->avail_out == 0 && !inflater->complete;
    }
    return 0;
}

bool inflater_is_complete(const Inflater *inflater) {
    return inflater->complete;
}
