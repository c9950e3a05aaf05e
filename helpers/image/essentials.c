#include "essentials.h"

#include <sys/stat.h>

#include "accounts.h"

typedef struct Folder {
    const char *path;
    mode_t mode;
    uid_t owner;
} Folder;

/* The guest mounts file systems on these folders or writes in them. */
static const Folder essential_folders[] = {
    {"/dev", 0755},  {"/etc", 0755}, {"/proc", 0555},
    {"/run", 0755},  {"/sys", 0555}, {"/workspace", 0755, USER_ID},
    {"/tmp", 01777},
};

/* A file or a link that has the folder's name is removed. An existing folder keeps its content. */
static int force_folder(const Folder *folder) {
    int r = posix_result(unlink(folder->path));
    if (r < 0 && r != -EISDIR && r != -ENOENT)
        return r;
    r = posix_result(mkdir(folder->path, 0700));
    if (r < 0 && r != -EEXIST)
        return r;
    if (chown(folder->path, folder->owner, folder->owner) < 0)
        return -errno;
    return posix_result(chmod(folder->path, folder->mode));
}

static int make_folder(const Folder *folder, Error *error) {
    int r = force_folder(folder);
    if (r < 0)
        return error_system(error, r, "cannot create %s in the image", folder->path);
    return 0;
}

int essentials_make_folders(Error *error) {
    for (size_t i = 0; i < COUNT_OF(essential_folders); i++) {
        int r = make_folder(&essential_folders[i], error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int make_home(Error *error) {
    struct stat st;

    /* A /home that is a folder, or a link to one, is left as it is. */
    bool exists = stat("/home", &st) == 0;
    if (!exists || !S_ISDIR(st.st_mode)) {
        int r = make_folder(&(Folder){"/home", 0755}, error);
        if (r < 0)
            return r;
    }
    return make_folder(&(Folder){USER_HOME, 0755, USER_ID}, error);
}

int essentials_add(Error *error) {
    int r = essentials_make_folders(error);
    if (r < 0)
        return r;

    bool has_bash = access("/bin/bash", F_OK) == 0;
    int added_user = accounts_complete("/etc", has_bash ? "/bin/bash" : "/bin/sh", error);
    if (added_user <= 0)
        return added_user;
    return make_home(error);
}
