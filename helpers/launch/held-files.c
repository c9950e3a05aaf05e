#include "held-files.h"

#include "file.h"
#include "lock-file.h"
#include "paths.h"

/* More files than a sandbox and its pause have. Any further one is freed when it is removed. */
#define HELD_FILES_MAX 128

static int held[HELD_FILES_MAX];
static size_t held_count;
static int freeing_lock = -1;

void held_files_add(const char *folder) {
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, folder);

    DIR_EACH (entry, stream)
        if (held_count < HELD_FILES_MAX)
            held[held_count++] = openat(dirfd(stream), entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

void held_files_announce(void) {
    if (held_count > 0)
        freeing_lock = lock_file_open(AT_FDCWD, SBX_FREEING_LOCK, LOCK_SH);
}

void held_files_free(void) {
    while (held_count > 0)
        fd_close(&held[--held_count]);
    fd_close(&freeing_lock);
}
