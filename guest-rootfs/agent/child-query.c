/* The table of the questions that the host can ask, and the writing of their answers. */
#include "child-query.h"

#include <signal.h>

#include "file-questions.h"
#include "query-usage.h"
#include "results-baseline.h"

typedef struct Question {
    const char *name;
    Answerer answer;
    bool moves_bulk;   /* It gets large pipes. */
    bool writes_files; /* It gets a note, with which the agent removes a half-written file. */
} Question;

static Link output = {.fd = STDOUT_FILENO};

static const Question questions[] = {
    {"usage", .answer = answer_usage},
    {"baseline", .answer = answer_baseline},

    {"stat", .answer = answer_stat},
    {"list", .answer = answer_list},
    {"make_dir", .answer = answer_make_dir},
    {"move", .answer = answer_move},
    {"remove", .answer = answer_remove},
    {"read", .answer = answer_read, .moves_bulk = true},
    {"pack", .answer = answer_pack, .moves_bulk = true},
    {"write", .answer = answer_write, .moves_bulk = true, .writes_files = true},
    {"unpack", .answer = answer_unpack, .moves_bulk = true, .writes_files = true},
    {"edit", .answer = answer_edit, .writes_files = true},
    {"search", .answer = answer_search},
    {"watch", .answer = answer_watch},
    {"events", .answer = answer_events},
};

static const Question *find_question(const Frame *start) {
    const char *name = frame_field(start, "query", NULL) ?: "";

    for (size_t i = 0; i < COUNT_OF(questions); i++)
        if (str_equal(questions[i].name, name))
            return &questions[i];
    return NULL;
}

bool query_moves_bulk(const Frame *start) {
    const Question *question = find_question(start);

    return question && question->moves_bulk;
}

bool query_writes_files(const Frame *start) {
    const Question *question = find_question(start);

    return question && question->writes_files;
}

static int flush_answer(void) {
    while (link_pending(&output)) {
        int r = link_flush(&output);
        if (r < 0) {
            output.overflowed = true;
            return r;
        }
    }
    return 0;
}

int query_reserve_answer(void) {
    return buffer_reserve(&output.out, LINK_WINDOW);
}

/* A failure is kept in the link, and child_query() reports it. */
void query_answer(Fields *record) {
    size_t size = buffer_size(&record->buffer);

    if (record->failed || size > LINK_CHUNK)
        output.overflowed = true;
    if (!output.overflowed)
        link_send(&output, FRAME_MESSAGE, 0, 0, buffer_data(&record->buffer), size);
    buffer_consume(&record->buffer, size);
    if (buffer_size(&output.out) >= LINK_CHUNK)
        (void)flush_answer();
}

static int unwrap_arguments(const Frame *start, Fields *arguments) {
    const char *assignment = NULL;

    while ((assignment = frame_field(start, "with", assignment))) {
        int r = buffer_append(&arguments->buffer, assignment, strlen(assignment) + 1);
        if (r < 0)
            return r;
    }
    return 0;
}

int child_query(const Frame *start, TreePartNote *note, Error *error) {
    static Fields arguments;

    const Question *question = find_question(start);
    if (!question)
        return error_set(error, EOPNOTSUPP, "the agent does not know that question");
    if (unwrap_arguments(start, &arguments) < 0)
        return error_oom(error);
    /* A write to a FIFO whose reader has gone is then reported like any other that fails. */
    if (question->writes_files)
        (void)signal(SIGPIPE, SIG_IGN);

    int r = question->answer(&(Query){.arguments = fields_as_frame(&arguments), .note = note}, error);
    int flushed = flush_answer();
    if (r < 0)
        return r;
    if (flushed < 0)
        return error_system(error, flushed, "cannot send the answer");
    return 0;
}
