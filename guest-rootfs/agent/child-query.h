/* The last step of a child that answers a question of the host's.
 *
 * An answer is a series of records on standard output. A record is a link frame of the type MESSAGE whose
 * payload is a list of fields. The supervisor relays these bytes, and lib/client/client-query.c reads them.
 *
 * To add a question, write an Answerer and give it a row in child-query.c. Announce it with a feature. */
#pragma once

#include "link.h"
#include "tree-part.h"

typedef struct Query {
    Frame arguments;    /* Read them with frame_field() and frame_number(). */
    TreePartNote *note; /* It is NULL unless the question's row says that it writes files. */
} Query;

/* It runs with the rights of the requested user, in /workspace. The errno that it returns goes to the host.
 */
typedef int (*Answerer)(const Query *query, Error *error);

int child_query(const Frame *start, TreePartNote *note, Error *error);
/* These say what the question in a START frame needs. Both are false for any other kind of START. */
bool query_moves_bulk(const Frame *start);
bool query_writes_files(const Frame *start);

/* Queues a record of at most LINK_CHUNK bytes, and empties the fields, which keep their memory. What is still
 * queued when the Answerer returns is written then. */
void query_answer(Fields *record);
/* After this, query_answer() allocates nothing. */
int query_reserve_answer(void);
