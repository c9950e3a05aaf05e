/* A sandbox's labels, which the API calls its metadata: a JSON object whose values are strings.
 *
 * Keys and values are any UTF-8 without NUL, so they must be escaped wherever they are shown. */
#pragma once

#include "json.h"

/* These are the limits of Metadata in sdk/openapi.yaml. The lengths count characters. */
#define LABELS_MAX 20
#define LABEL_KEY_LENGTH_MAX 40
#define LABEL_VALUE_LENGTH_MAX 500

/* NULL counts as no labels here and below. */
int labels_check(const json_t *labels, Error *error);
/* Sets a label from KEY=VALUE, and makes the object if *labels is NULL. After a failure, the object may hold
 * the bad label. */
int labels_set(json_t **labels, const char *assignment, Error *error);
/* labels_set() for each of a list. */
int labels_set_all(json_t **labels, char *const *assignments, Error *error);

/* Gives a checked copy of `labels` without the keys in the array `removed`, and with those of `added`. */
int labels_change(const json_t *labels, const json_t *removed, const json_t *added, json_t **ret,
                  Error *error);

/* Whether `labels` has every pair of `wanted`. */
bool labels_match(const json_t *labels, const json_t *wanted);
