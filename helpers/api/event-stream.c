/* An execution's output, as server-sent events.
 *
 * libmicrohttpd reads more only after it has sent what it has. So a slow caller costs no memory here, and
 * makes a lossless execution wait. */
#include "event-stream.h"

/* In base64, this much output fits in EVENT_STREAM_BLOCK. */
#define EVENT_OUTPUT_MAX (45 * KIB)

struct EventStream {
    Request *request;
    Watch watch;
    Buffer pending;
    bool with_outputs;
    uint64_t outputs_offset; /* The outputs before this one have been sent, or are skipped. */
    ReportReader report;
    usec_t deadline;
    bool has_ended; /* Nothing follows what is in `pending`. */
};

void event_stream_free(EventStream **stream) {
    if (!*stream)
        return;
    watch_done(&(*stream)->watch);
    buffer_done(&(*stream)->pending);
    report_reader_done(&(*stream)->report);
    free(TAKE(*stream));
}

void stream_start_after_event(StreamStart *start, const char *id) {
    char *end;

    start->stdout_offset = strtoull(id, &end, 10);
    start->stderr_offset = strtoull(end + 1, &end, 10);
    if (*end == '\0')
        return;
    start->with_outputs = true;
    start->outputs_offset = strtoull(end + 1, NULL, 10);
}

int event_stream_new(Request *request, ExecutionId id, const StreamStart *start, EventStream **ret,
                     Error *error) {
    ON_EXIT(event_stream_free) EventStream *stream = calloc(1, sizeof *stream);

    if (!stream)
        return error_oom(error);
    stream->request = request;
    stream->deadline = usec_add(now(CLOCK_MONOTONIC), start->duration);
    int r = execution_watch(request, id, &stream->watch, error);
    if (r < 0)
        return r;
    stream->watch.offsets[STREAM_OUT] = start->stdout_offset;
    stream->watch.offsets[STREAM_ERR] = start->stderr_offset;
    stream->with_outputs = start->with_outputs;
    stream->outputs_offset = start->outputs_offset;
    if (start->with_comment) {
        r = events_add_text(&stream->pending, EVENT_EMPTY_COMMENT);
        if (r < 0)
            return error_oom(error);
    }
    *ret = TAKE(stream);
    return 0;
}

/* An event's id is the offsets after it. A caller sends it back as Last-Event-ID to go on from there. */
static int add_event(EventStream *stream, const json_t *event) {
    const uint64_t *offsets = stream->watch.offsets;
    char of_outputs[32] = "";

    if (stream->with_outputs)
        snprintf(of_outputs, sizeof of_outputs, "-%" PRIu64, stream->outputs_offset);
    auto_free char *data = json_dumps(event, JSON_FLAGS);
    if (!data)
        return -ENOMEM;
    auto_free char *text = text_format("id: %" PRIu64 "-%" PRIu64 "%s\ndata: %s\n\n", offsets[STREAM_OUT],
                                       offsets[STREAM_ERR], of_outputs, data);
    if (!text)
        return -ENOMEM;
    return events_add_text(&stream->pending, text);
}

static int add_output_event(EventStream *stream, Stream which, const char *type, Error *error) {
    char block[EVENT_OUTPUT_MAX];
    uint64_t dropped = 0;

    ssize_t n = watch_read(&stream->watch, which, block, sizeof block, &dropped, error);
    if (n < 0)
        return (int)n;
    if (n == 0 && dropped == 0)
        return 0;
    uint64_t offset = stream->watch.offsets[which] - (uint64_t)n;
    auto_json json_t *event =
        json_pack("{s:s,s:I,s:I,s:o}", "type", type, "offset", (json_int_t)offset, "dropped",
                  (json_int_t)dropped, "data_base64", json_base64(block, (size_t)n));
    return add_event(stream, event);
}

/* Adds the event for an eval's output, unless that output comes before the stream's offset. */
static int add_display_event(EventStream *stream, size_t index, json_t *bundle, bool is_main) {
    if (index < stream->outputs_offset)
        return 0;
    stream->outputs_offset = index + 1;
    auto_json json_t *event = json_pack("{s:s,s:I,s:O,s:b}", "type", "output", "offset", (json_int_t)index,
                                        "output", bundle, "is_main", is_main);
    return add_event(stream, event);
}

/* For an eval that still runs. It reads until it has added an event, or has read all that there is. */
static int add_live_display_event(EventStream *stream, Error *error) {
    ReportReader *report = &stream->report;
    uint64_t first_wanted = stream->outputs_offset;

    for (;;) {
        size_t index = report->output_count;
        ReportOutput output;

        int r = execution_next_output(stream->request, &stream->watch, report, &output, error);
        if (r <= 0)
            return r;
        auto_json json_t *bundle = output.bundle;
        r = add_display_event(stream, index, bundle, output.is_main);
        if (r < 0 || index >= first_wanted)
            return r;
    }
}

static int add_remaining_display_events(EventStream *stream, const json_t *eval) {
    const json_t *outputs = json_object_get(eval, "outputs");
    uint64_t main_output = json_get_number(eval, "main_output", UINT64_MAX);

    for (size_t i = 0; i < json_array_size(outputs); i++) {
        int r = add_display_event(stream, i, json_array_get(outputs, i), i == main_output);
        if (r < 0)
            return r;
    }
    return 0;
}

static int add_end_event(EventStream *stream, Error *error) {
    auto_json json_t *execution = NULL;

    stream->has_ended = true;
    int r = execution_describe_fully(stream->request, stream->watch.record, &execution, error);
    if (r < 0)
        return r;
    if (stream->with_outputs) {
        r = add_remaining_display_events(stream, json_object_get(execution, "eval"));
        if (r < 0)
            return r;
    }
    auto_json json_t *event = json_pack("{s:s,s:O}", "type", "end", "execution", execution);
    return add_event(stream, event);
}

/* Waits until there is something to send, and puts it in `pending`. */
static int refill(EventStream *stream, Error *error) {
    for (;;) {
        int r = add_output_event(stream, STREAM_OUT, "stdout", error);
        if (r < 0)
            return r;
        r = add_output_event(stream, STREAM_ERR, "stderr", error);
        if (r < 0)
            return r;
        if (stream->with_outputs && !stream->watch.record) {
            r = add_live_display_event(stream, error);
            if (r < 0)
                return r;
        }

        /* An execution that has ended is always sent to its end. */
        usec_t current = now(CLOCK_MONOTONIC);
        stream->has_ended = !stream->watch.record && current >= stream->deadline;
        if (buffer_size(&stream->pending) > 0 || stream->has_ended)
            return 0;
        if (stream->watch.record)
            return add_end_event(stream, error);

        r = watch_wait(&stream->watch, MIN(stream->deadline - current, EVENT_SILENCE_MAX) + MSEC, error);
        if (r < 0)
            return r;
        if (r == 0)
            return events_add_text(&stream->pending, EVENT_EMPTY_COMMENT);
    }
}

ssize_t event_stream_read(EventStream *stream, char *out, size_t room) {
    Buffer *pending = &stream->pending;

    if (buffer_size(pending) == 0) {
        if (stream->has_ended)
            return 0;
        /* All that was read so far has been sent, so a lossless execution may go on. */
        if (stream->watch.offsets[STREAM_OUT] > 0 || stream->watch.offsets[STREAM_ERR] > 0)
            watch_acknowledge(&stream->watch);
        int r = refill(stream, &(Error){0});
        if (r < 0)
            return r;
    }

    return events_take(pending, out, room);
}
