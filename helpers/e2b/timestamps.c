#include "timestamps.h"

#include <ctype.h>

json_t *timestamp_to_json(usec_t time) {
    time_t seconds = (time_t)(time / SECOND);
    char text[48];
    struct tm parts;

    if (!gmtime_r(&seconds, &parts) || strftime(text, sizeof text, "%FT%T", &parts) == 0)
        return NULL;
    return json_sprintf("%s.%03uZ", text, (unsigned)(time % SECOND / MSEC));
}

bool timestamp_parse(const char *text, usec_t *ret) {
    struct tm parts = {0}, zone = {0};
    usec_t fraction = 0;

    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!rest)
        return false;
    if (rest[0] == '.') {
        rest++;
        for (usec_t unit = SECOND / 10; isdigit((unsigned char)rest[0]); unit /= 10)
            fraction += unit * (usec_t)(*rest++ - '0');
    }
    if (rest[0])
        rest = strptime(rest, "%z", &zone);
    if (!rest || rest[0])
        return false;

    time_t seconds = timegm(&parts) - zone.tm_gmtoff;
    *ret = seconds < 0 ? 0 : (usec_t)seconds * SECOND + fraction;
    return true;
}
