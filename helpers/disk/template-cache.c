#include "template-cache.h"

#include "confine.h"
#include "file.h"
#include "snapshot.h"

int template_drop_from_page_cache(void *path, json_t *answer, Error *error) {
    assert_unprivileged();
    auto_close int draft = dir_open(AT_FDCWD, path);
    if (draft < 0)
        return error_system(error, draft, "cannot open the template's draft");

    PART_EACH (part, PARTS_OF_TEMPLATE) {
        auto_close int fd = openat(draft, part_names[part], O_RDONLY | O_CLOEXEC);
        if (fd < 0 || fsync(fd) < 0)
            return error_system(error, errno, "cannot write the template's %s", part_names[part]);
        (void)posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    }
    return 0;
}
