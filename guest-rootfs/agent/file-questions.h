/* The questions of the feature "files". docs/protocols.md lists their arguments and their answers. */
#pragma once

#include "child-query.h"

/* file-names.c */
int answer_stat(const Query *query, Error *error);
int answer_list(const Query *query, Error *error);
int answer_make_dir(const Query *query, Error *error);
int answer_remove(const Query *query, Error *error);

/* file-move.c */
int answer_move(const Query *query, Error *error);

/* file-read.c */
int answer_read(const Query *query, Error *error);
int answer_pack(const Query *query, Error *error);

/* file-write.c */
int answer_write(const Query *query, Error *error);
int answer_unpack(const Query *query, Error *error);

/* file-edit.c */
int answer_edit(const Query *query, Error *error);

/* file-search.c */
int answer_search(const Query *query, Error *error);

/* watcher.c */
int answer_watch(const Query *query, Error *error);
int answer_events(const Query *query, Error *error);
