/* Strings, string lists, and making untrusted bytes safe to show. */
#pragma once

#include "base.h"

/* Some editors start a UTF-8 file with these bytes. */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Returns a new string, or NULL when memory ran out. */
char *text_format(const char *format, ...) PRINTF_LIKE(1, 2);

/* Returns what follows the prefix, or NULL if the text does not start with it. */
const char *text_after(const char *text, const char *prefix);
/* Returns where the suffix starts, or NULL if the text does not end with it. */
const char *text_suffix(const char *text, const char *suffix);

/* Reads a decimal number. Returns false unless the whole text is 1 to 19 digits. */
bool text_to_number(const char *text, uint64_t *ret);

/* Cuts white space from both ends, in place. */
char *text_trim(char *text);

/* Returns the length of the UTF-8 character at the start of `bytes`, or 0 if it is not well-formed. */
size_t utf8_character(const void *bytes, size_t size, uint32_t *ret_code);
bool utf8_valid(const void *bytes, size_t size);

/* Copies as much as fits, writing \xNN for each byte of a control character or of broken UTF-8, so that the
 * result is one line that no terminal acts on. Escaping twice changes nothing. Returns the bytes consumed. */
size_t text_escape(char *out, size_t out_size, const void *bytes, size_t size);

/* The rule for the name of a job or an image. NAME_RULE states it for error messages. */
#define NAME_LENGTH_MAX 64
#define NAME_RULE "use 1 to 64 letters, digits, '_', '.' or '-'"
bool name_valid(const char *name);
/* A built image's name may also be NAME:TAG. */
#define IMAGE_NAME_RULE NAME_RULE ", with at most one ':' before a tag"
bool image_name_valid(const char *name);

/* Fills `out` with size - 1 random lower-case letters and digits, and a NUL. */
int text_random(char *out, size_t size);

/* Limits the length of a list that comes from outside, such as the words of a command. */
#define WORDS_MAX 8192

/* A strv is a NULL-terminated array that owns its strings. NULL is the empty list. */
#define STRV_EACH(item, list) for (char *const *(item) = (list); (item) && *(item); (item)++)
size_t strv_count(char *const *list);
bool strv_contains(char *const *list, const char *text);
int strv_add(char ***list, const char *text);
/* Takes ownership of `text`, on failure too. A NULL text gives -ENOMEM. */
int strv_take(char ***list, char *text);
void strv_sort(char **list);
void strv_clear(char ***list);
#define auto_strv ON_EXIT(strv_clear)
