/* Rewords sbx's descriptions of files as envd's. Each function returns NULL if memory ran out. */
#pragma once

#include "json.h"

/* A file's metadata are its extended attributes user.e2b.KEY. */
#define METADATA_PREFIX "e2b."

/* These two take a FileEntry. The first gives an EntryInfo, and the second an item of an upload's reply. */
json_t *envd_entry(const json_t *entry);
json_t *envd_written_file(const json_t *entry);

/* Takes a FileEvent other than an overflow, and gives a FilesystemEvent. */
json_t *envd_file_event(const json_t *event);

/* The type of what an entry leads to, through any links. It is "" for a broken link. */
const char *entry_final_type(const json_t *entry);
