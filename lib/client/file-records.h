/* Turns the records with which a guest answers questions about files into the objects of sdk/openapi.yaml.
 *
 * The guest may have written anything. Each function returns NULL for a record that lacks what it must have,
 * and otherwise an object whose members all have their proper types and ranges. */
#pragma once

#include "json.h"
#include "link.h"

json_t *file_entry_from_record(const Frame *record);
json_t *search_match_from_record(const Frame *record);
json_t *file_event_from_record(const Frame *record);

/* A number from a guest, cut to what every reader of JSON can hold exactly. */
json_int_t record_count(const Frame *record, const char *key);
