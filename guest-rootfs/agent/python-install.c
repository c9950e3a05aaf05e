/* Installs the agent's Python files. hook.py is appended to each sitecustomize.py, so that Python processes
 * can be reseeded in a clone. The other files are modules, and go to PYTHON_DIR. The files for Node.js come
 * in the same folder of the initramfs, and go to NODE_DIR. */
#include "python-install.h"

#include <glob.h>

#include "agent-paths.h"
#include "boot.h"
#include "file.h"
#include "text.h"

#define PYTHON_FILE_MAX MIB

static int append_to_file(const char *path, const char *text, size_t size) {
    auto_close int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0)
        return -errno;

    int r = write_all(fd, "\n", 1);
    if (r < 0)
        return r;
    return write_all(fd, text, size);
}

static int install_hook(const char *text, size_t size) {
    ON_EXIT(globfree) glob_t found = {0};

    /* Debian's Python imports this file at every start, in a virtual environment too. */
    (void)glob("/etc/python3*/sitecustomize.py", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        int r = append_to_file(found.gl_pathv[i], text, size);
        if (r < 0)
            return r;
    }
    return 0;
}

static int install_file(int source, const char *name) {
    auto_free char *text = NULL;
    size_t size;

    int r = file_read(source, name, PYTHON_FILE_MAX, &text, &size);
    if (r < 0)
        return r;
    if (str_equal(name, "hook.py"))
        return boot_has_used_disks() ? 0 : install_hook(text, size);

    auto_close int target = dir_open(AT_FDCWD, text_suffix(name, ".py") ? PYTHON_DIR : NODE_DIR);
    if (target < 0)
        return target;
    return file_replace(target, name, 0644, text, size);
}

int python_install(int source) {
    if (mkdir(PYTHON_DIR, 0755) < 0)
        return -errno;
    if (mkdir(NODE_DIR, 0755) < 0)
        return -errno;

    auto_closedir DIR *files = dir_stream(source, ".");
    DIR_EACH (entry, files) {
        int r = install_file(source, entry->d_name);
        if (r < 0)
            return r;
    }
    return 0;
}
