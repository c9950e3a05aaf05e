/* Parses the name of a signal. */
#include "signal-name.h"

#include <signal.h>
#include <strings.h>

#include "text.h"

/* As text_after(), in any case. */
static const char *after_word(const char *text, const char *word) {
    size_t length = strlen(word);

    return strncasecmp(text, word, length) == 0 ? text + length : NULL;
}

/* Parses "", or `sign` and a count, as the distance from one end of the real-time signals. */
static int real_time_distance(const char *text, char sign) {
    uint64_t distance;

    if (text[0] == '\0')
        return 0;
    if (text[0] != sign || !text_to_number(text + 1, &distance) || distance > (uint64_t)(SIGRTMAX - SIGRTMIN))
        return -EINVAL;
    return (int)distance;
}

static int find_name(const char *name) {
    const char *above_first = after_word(name, "RTMIN"), *below_last = after_word(name, "RTMAX");

    if (above_first) {
        int distance = real_time_distance(above_first, '+');
        return distance < 0 ? distance : SIGRTMIN + distance;
    }
    if (below_last) {
        int distance = real_time_distance(below_last, '-');
        return distance < 0 ? distance : SIGRTMAX - distance;
    }

    /* glibc knows this one only as POLL. */
    if (strcasecmp(name, "IO") == 0)
        return SIGIO;
    for (int signal = 1; signal < SIGRTMIN; signal++) {
        const char *known = sigabbrev_np(signal);
        if (known && strcasecmp(name, known) == 0)
            return signal;
    }
    return -EINVAL;
}

int signal_from_text(const char *text, Error *error) {
    uint64_t number;

    if (text_to_number(text, &number) && number >= 1 && number <= SIGNAL_MAX)
        return (int)number;
    int signal = find_name(after_word(text, "SIG") ?: text);
    if (signal > 0)
        return signal;

    error_set(error, EINVAL, "'%.64s' is not a signal; write a name such as TERM, or a number from 1 to %d",
              text, SIGNAL_MAX);
    return error_reason(error, EINVAL, "bad_request");
}
