/* Turns an execution's command and output into JSON. */
#include "output.h"

#include "text.h"

#define COMMAND_SHOWN_MAX 200

json_t *output_show_command(char *const *argv) {
    char text[COMMAND_SHOWN_MAX + 1] = "";
    size_t used = 0;

    STRV_EACH (word, argv) {
        size_t length = strlen(*word);

        if (used > 0 && used < COMMAND_SHOWN_MAX)
            text[used++] = ' ';
        size_t taken = text_escape(text + used, sizeof text - used, *word, length);
        if (taken < length)
            break;
        used += strlen(text + used);
    }
    return json_string(text);
}

void output_add_stream(json_t *object, const char *name, const Buffer *bytes, uint64_t dropped) {
    const uint8_t *data = buffer_data(bytes);
    size_t size = buffer_size(bytes);
    char key[32];

    json_object_set_new(object, name, json_lossy(data, size));
    if (!utf8_valid(data, size)) {
        snprintf(key, sizeof key, "%s_base64", name);
        json_object_set_new(object, key, json_base64(data, size));
    }
    snprintf(key, sizeof key, "%s_dropped", name);
    json_object_set_new(object, key, json_integer((json_int_t)dropped));
}
