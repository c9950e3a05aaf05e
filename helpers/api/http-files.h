/* The handlers of the operations on files. http-handlers.c has their rows. */
#pragma once

#include "http-call.h"

int handle_read_file(Call *call, Error *error);
int handle_read_archive(Call *call, Error *error);

/* The first two run before the body arrives, and set call->body.upload. The others take the body's pieces,
 * and its end. */
int begin_write_file(Call *call, Error *error);
int begin_write_archive(Call *call, Error *error);
int receive_upload(Call *call, const void *data, size_t size, Error *error);
int handle_upload(Call *call, Error *error);

int handle_write_files(Call *call, Error *error);
int handle_stat_file(Call *call, Error *error);
int handle_list_files(Call *call, Error *error);
int handle_make_dir(Call *call, Error *error);
int handle_move_file(Call *call, Error *error);
int handle_remove_file(Call *call, Error *error);
int handle_search_files(Call *call, Error *error);
int handle_edit_file(Call *call, Error *error);

int handle_create_watcher(Call *call, Error *error);
int handle_read_watcher(Call *call, Error *error);
int handle_delete_watcher(Call *call, Error *error);
