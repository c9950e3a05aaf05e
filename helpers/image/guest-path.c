#include "guest-path.h"

#include "text.h"

static char *const guest_mounts[] = {"/dev", "/proc", "/run", "/sys", "/workspace", NULL};

void guest_path_clean(const char *path, char *out) {
    char *end = out;

    for (;;) {
        path += strspn(path, "/");
        size_t length = strcspn(path, "/");
        if (length == 0)
            break;

        bool is_dot = length == 1 && path[0] == '.';
        bool is_dot_dot = length == 2 && path[0] == '.' && path[1] == '.';
        if (is_dot_dot) {
            char *last_slash = memrchr(out, '/', (size_t)(end - out));
            end = last_slash ?: out;
        } else if (!is_dot) {
            *end++ = '/';
            end = mempcpy(end, path, length);
        }
        path += length;
    }
    if (end == out)
        *end++ = '/';
    *end = '\0';
}

bool guest_path_is_mount_point(const char *path) {
    return strv_contains(guest_mounts, path);
}

bool guest_path_is_below_mount(const char *path) {
    STRV_EACH (mount, guest_mounts) {
        const char *rest = text_after(path, *mount);
        if (rest && rest[0] == '/')
            return true;
    }
    return false;
}
