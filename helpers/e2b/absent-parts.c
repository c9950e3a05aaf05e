/* What the program does without its parts for envd, the interpreter and templates. Their own definitions win.
 */
#include "route.h"
#include "snapshot-names.h"
#include "template-lookup.h"

#define UNLESS_LINKED __attribute__((weak))

UNLESS_LINKED const Route envd_routes[] = {{0}};
UNLESS_LINKED const Route interpreter_routes[] = {{0}};
UNLESS_LINKED const Route template_routes[] = {{0}};

UNLESS_LINKED int template_lookup(Call *call, const char *name, json_t **ret, Error *error) {
    const char *image = name;

    if (str_equal(name, "base"))
        image = "dev";
    else if (str_equal(name, "code-interpreter-v1"))
        image = "data";
    if (!image_name_valid(image))
        return refuse(error, "no_image", "template '%.100s' not found", name);
    *ret = json_pack("{s:s,s:{s:s}}", "id", name, "order", "image", image);
    return *ret ? 0 : error_oom(error);
}
