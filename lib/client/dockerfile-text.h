/* What editors and web pages do to the text of a Dockerfile. */
#pragma once

#include "text.h"

/* Drops a byte order mark, and turns the line ends of Windows and of the old Mac OS into LF. A CR would
 * otherwise end up in a heredoc's script. Returns a new string, or NULL when memory ran out. */
char *dockerfile_normalize(const char *text);

/* These two refuse a character that looks like a blank or a line end, and that buildah would take for a part
 * of a word. Inside quotes it is taken to be meant. */
int dockerfile_check_instruction(const char *instruction, unsigned line, Error *error);
int dockerfile_check_comment(const char *comment, unsigned line, Error *error);
