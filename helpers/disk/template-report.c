#include "template-report.h"

#include "confine.h"
#include "file.h"
#include "format.h"
#include "template.h"

int template_describe(void *job, json_t *answer, Error *error) {
    struct stat working_set;

    assert_unprivileged();
    auto_close int template = dir_open(AT_FDCWD, template_path(template_key(job)).text);
    if (template <0 || fstatat(template, TEMPLATE_WORKING_SET, &working_set, 0) < 0)
        return error_set(error, ENOENT, "the template is gone");

    uint64_t bytes_read = (uint64_t)working_set.st_size / sizeof(uint32_t) * TEMPLATE_CHUNK;
    json_t *message = json_sprintf("Built a template of %s, of which a start reads %s.",
                                   format_size(snapshot_size(template)).text, format_size(bytes_read).text);
    if (json_object_set_new(answer, "message", message) < 0)
        return error_oom(error);
    return 0;
}
