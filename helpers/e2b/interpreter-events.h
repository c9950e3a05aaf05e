/* The events in the reply to /execute. What they are made from was written by a guest.
 *
 * Each function returns a new object, or NULL if memory ran out. */
#pragma once

#include "json.h"

/* The event for one of an eval's outputs. */
json_t *event_of_output(json_t *bundle, bool is_main);
/* `type` is stdout or stderr. Bytes that are not UTF-8 become U+FFFD. */
json_t *event_of_text(const char *type, const void *bytes, size_t size);
json_t *event_of_error(const char *name, const char *message);
/* Gives an array of the events that follow the outputs, from the full description of an eval that has ended.
 */
json_t *events_of_ending(const json_t *execution);

/* Returns how many bytes at the end are the beginning of a character whose rest has not arrived. */
size_t measure_unfinished_character(const uint8_t *bytes, size_t size);
