#include "dockerfile-hint.h"

#include <ctype.h>
#include <fcntl.h>
#include <strings.h>

#include "conf.h"
#include "text.h"

/* Comments that are longer than this hide the first instruction, and the user then gets the general message.
 */
#define START_MAX (16 * KIB)

static bool starts_with_word(const char *line, const char *word) {
    size_t length = strlen(word);

    return strncasecmp(line, word, length) == 0 && isblank((unsigned char)line[length]);
}

bool looks_like_dockerfile(const char *path) {
    char start[START_MAX + 1] = "";

    auto_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    if (read(fd, start, START_MAX) <= 0)
        return false;

    char *rest = start;
    if (text_after(rest, BYTE_ORDER_MARK))
        rest += strlen(BYTE_ORDER_MARK);
    while (rest) {
        const char *line = text_trim(strsep(&rest, "\n"));
        if (line[0] != '\0' && line[0] != '#')
            return starts_with_word(line, "FROM") || starts_with_word(line, "ARG");
    }
    return false;
}
