/* Puts a question to the guest, and reads its answer. guest-rootfs/agent/child-query.c has the questions.
 *
 * A hostile guest may have written the answer. A record has at most 64K here, and the caller must limit how
 * many it takes and check what is in them.
 *
 * If the question fails in the guest, a call returns -EIO, and connection->guest_errno holds the guest's
 * positive errno, as client-files.h describes. The reason is then query_failed, or unknown_user. */
#pragma once

#include "client.h"
#include "link-features.h"

typedef struct Question {
    const char *name;
    LinkFeature feature; /* A sandbox that lacks it gives the reason old_agent. */
    Fields arguments;    /* The call that takes the question frees them. */
    const char *user;    /* The guest's user whose rights apply, or NULL for the sandbox's own. */
    usec_t timeout;      /* For the whole answer. 0 stands for a minute, and an hour is the most. */
    bool leaves_idle;    /* It is not activity, and so does not keep the sandbox from its idle time. */
} Question;

/* Asks a question whose answer is one record, and gives that. Read it through fields_as_frame(). */
int client_query(Connection *connection, Question *question, Fields *ret_record, Error *error);

/* A question that is being answered. All zeroes is none. */
typedef struct GuestQuery {
    Connection *connection; /* It is NULL once the supervisor has said how the query ended. */
    usec_t timeout;
    uint64_t disk_bytes; /* The size of each of the guest's disks. */
    Link answer;         /* It has no descriptor. Its input is what has arrived and has not been read. */
} GuestQuery;

int client_query_begin(Connection *connection, Question *question, GuestQuery *ret, Error *error);
/* Reads the stream of a request that the supervisor answers as it does a query, such as "send". `reply` is
 * the first reply. */
void client_query_adopt(Connection *connection, const json_t *reply, usec_t timeout, GuestQuery *ret);
/* Ends a query that is still going on, which closes its connection. */
void client_query_done(GuestQuery *query);
#define auto_query ON_EXIT(client_query_done)

/* These write the standard input of the guest's process. */
int client_query_write(GuestQuery *query, const void *data, size_t size, Error *error);
void client_query_end_input(GuestQuery *query);

/* Returns 1 with the next record, which is valid until the next call, or 0 once the query has succeeded. */
int client_query_next(GuestQuery *query, Frame *ret, Error *error);
/* Gives the last record of an answer that must have exactly one more, once the query has succeeded. */
int client_query_last(GuestQuery *query, Fields *ret_record, Error *error);
/* Waits for the query to succeed, and drops the records that are left. More than this many is a failure. */
int client_query_pass_over(GuestQuery *query, unsigned count_max, Error *error);
/* For an answer that is not made of records. Waits for more of it in query->answer.in, which the caller
 * consumes. Returns 1, or 0 once the query has succeeded. */
int client_query_fill(GuestQuery *query, Error *error);

/* Fills in the error for an answer that no honest agent gives. */
int client_query_malformed(Error *error);
