/* Decoding the path and the query of a request. */
#pragma once

#include "json.h"

#define QUERY_PARAMETERS_MAX 64

/* Decodes %XX, and in a query also '+'. It gives -EBADMSG unless the result is UTF-8 with no NUL. */
int url_decode(const char *text, size_t size, bool is_query, char **ret);

/* Adds each NAME=VALUE between the '&' to the object, decoded. The last of one name counts. It gives -E2BIG
 * for too many. */
int url_parse_query(const char *query, json_t *parameters);

/* Returns 1 if the path, which ends at a '?' or a NUL, has the segments of the pattern, and otherwise 0. Each
 * {NAME} in the pattern matches a segment that is not empty, and is added to `arguments` if the path matches.
 */
int url_match_path(const char *pattern, const char *path, json_t *arguments);

/* Parses the parameter `metadata` of a list, in which E2B's SDKs have encoded each key and value twice more.
 */
int url_parse_metadata(const char *text, json_t **ret);
