#include "attempt-name.h"

#include "text.h"

bool name_is_of_attempt(const char *name) {
    if (!name || !name_valid(name))
        return false;
    const char *digits = text_after(name, TASK_PREFIX);
    if (!digits || strspn(digits, "0123456789abcdef") != TASK_ID_DIGITS)
        return false;
    const char *number = text_after(digits + TASK_ID_DIGITS, ".");
    if (!number || number[0] == '\0')
        return false;
    return strspn(number, "0123456789") == strlen(number);
}
