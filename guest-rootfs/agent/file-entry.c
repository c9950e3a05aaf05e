#include "file-entry.h"

#include <grp.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <linux/capability.h>

#include "account.h"
#include "agent-paths.h"
#include "text.h"

/* ext4 keeps all of a file's attributes in one block, which is smaller than this. */
#define ATTRIBUTE_BYTES_MAX (8 * KIB)
#define NAMES_CACHED 16

/* Appends a path's components to the `*length` bytes in `path`. Returns false if they do not fit. */
static bool append_components(char path[static PATH_MAX], size_t *length, const char *given) {
    for (const char *name = given; *name; name += strspn(name, "/")) {
        size_t size = strcspn(name, "/");
        bool is_dot = size == 1 && name[0] == '.';

        if (*length + 1 + size >= PATH_MAX)
            return false;
        if (size > 0 && !is_dot) {
            path[*length] = '/';
            memcpy(path + *length + 1, name, size);
            *length += 1 + size;
        }
        name += size;
    }
    return true;
}

int file_path_argument(const Frame *arguments, const char *key, char ret[static PATH_MAX], Error *error) {
    const char *given = frame_field(arguments, key, NULL) ?: "";
    const char *home_of = frame_field(arguments, "home", NULL);
    Account account = {.home = WORKSPACE};
    size_t length = 0;

    if (given[0] == '\0')
        return error_set(error, ENOENT, "the path is empty");
    int r = home_of ? account_find(home_of, &account, error) : 0;
    if (r < 0)
        return r;
    if (given[0] != '/')
        (void)append_components(ret, &length, account.home);
    if (home_of && (str_equal(given, "~") || text_after(given, "~/")))
        given++;

    if (!append_components(ret, &length, given))
        return error_system(error, ENAMETOOLONG, "cannot use %.100s...", given);
    if (length == 0)
        ret[length++] = '/';
    ret[length] = '\0';
    return 0;
}

const char *file_split_path(const char *path, char ret_folder[static PATH_MAX]) {
    const char *slash = strrchr(path, '/');
    int length = slash == path ? 1 : (int)(slash - path);

    snprintf(ret_folder, PATH_MAX, "%.*s", length, path);
    return slash + 1;
}

/* The names of owners and groups */

typedef struct CachedName {
    uint32_t id;
    char name[64]; /* It is empty in an unused place. */
} CachedName;

static void look_up_user(CachedName *cached) {
    Account account;

    if (account_find(cached->name, &account, &(Error){0}) >= 0)
        memcpy(cached->name, account.name, sizeof cached->name);
}

static void look_up_group(CachedName *cached) {
    auto_fclose FILE *file = fopen("/etc/group", "re");
    const struct group *entry;

    while (file && (entry = fgetgrent(file))) {
        if (entry->gr_gid == cached->id) {
            snprintf(cached->name, sizeof cached->name, "%s", entry->gr_name);
            return;
        }
    }
}

/* An id that has no name is given as a number. */
static const char *name_of(CachedName cache[static NAMES_CACHED], uint32_t id,
                           void (*look_up)(CachedName *)) {
    CachedName *cached = &cache[id % NAMES_CACHED];

    if (cached->name[0] == '\0' || cached->id != id) {
        cached->id = id;
        snprintf(cached->name, sizeof cached->name, "%" PRIu32, id);
        look_up(cached);
    }
    return cached->name;
}

/* Entries */

/* A field cannot hold a NUL, so an attribute whose value has one is left out. */
static void add_attributes(Fields *record, const char *path) {
    char names[ATTRIBUTE_BYTES_MAX], value[ATTRIBUTE_BYTES_MAX];
    size_t total = 0;

    ssize_t size = llistxattr(path, names, sizeof names);
    for (const char *name = names; size > 0 && name < names + size; name += strlen(name) + 1) {
        const char *short_name = text_after(name, USER_ATTRIBUTE_PREFIX);
        if (!short_name)
            continue;
        ssize_t length = lgetxattr(path, name, value, sizeof value - 1);
        if (length < 0 || memchr(value, '\0', (size_t)length))
            continue;
        total += strlen("attribute=value=") + strlen(name) + (size_t)length;
        if (total > 2 * ATTRIBUTE_BYTES_MAX)
            return;

        value[length] = '\0';
        fields_add(record, "attribute", short_name);
        fields_add(record, "value", value);
    }
}

static void add_target(Fields *record, const char *path) {
    char target[PATH_MAX];
    struct stat st;

    ssize_t length = readlink(path, target, sizeof target - 1);
    if (length < 0)
        return;
    target[length] = '\0';
    fields_add(record, "target", target);
    if (stat(path, &st) == 0)
        fields_add_number(record, "target_mode", st.st_mode);
    if (realpath(path, target))
        fields_add(record, "target_path", target);
}

void file_entry_add(Fields *record, const char *path, const struct stat *st) {
    static CachedName users[NAMES_CACHED], groups[NAMES_CACHED];

    fields_add(record, "path", path);
    fields_add_number(record, "mode", st->st_mode);
    fields_add_number(record, "size", (uint64_t)st->st_size);
    fields_add_number(record, "mtime", (uint64_t)st->st_mtim.tv_sec);
    fields_add_number(record, "mtime_nsec", (uint64_t)st->st_mtim.tv_nsec);
    fields_add_number(record, "uid", st->st_uid);
    fields_add_number(record, "gid", st->st_gid);
    fields_add(record, "owner", name_of(users, st->st_uid, look_up_user));
    fields_add(record, "group", name_of(groups, st->st_gid, look_up_group));
    if (S_ISLNK(st->st_mode))
        add_target(record, path);
    else
        add_attributes(record, path);
}

int file_entry_answer(const char *path, Error *error) {
    ON_EXIT(fields_done) Fields record = {0};
    struct stat st;

    if (lstat(path, &st) < 0)
        return error_system(error, errno, "cannot look at %s", path);
    file_entry_add(&record, path, &st);
    query_answer(&record);
    return 0;
}

void file_copy_attributes(int from, int to) {
    char names[ATTRIBUTE_BYTES_MAX], value[ATTRIBUTE_BYTES_MAX];

    ssize_t size = flistxattr(from, names, sizeof names);
    for (const char *name = names; size > 0 && name < names + size; name += strlen(name) + 1) {
        ssize_t length = fgetxattr(from, name, value, sizeof value);
        if (length >= 0)
            (void)fsetxattr(to, name, value, (size_t)length, 0);
    }
}

/* A new file belongs to the process's file system ids. Changing those drops root's rights over files, so the
 * capabilities are put back afterwards. No file then belongs to root even for a moment. */
static int set_file_system_ids(const Account *account) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3];

    if (syscall(SYS_capget, &header, capabilities) < 0)
        return -errno;
    (void)setfsgid(account->gid);
    (void)setfsuid(account->uid);
    /* These calls report no failure, but one with an invalid id gives the current one. */
    if ((uid_t)setfsuid((uid_t)-1) != account->uid)
        return -EPERM;
    return posix_result((int)syscall(SYS_capset, &header, capabilities));
}

int file_create_as_owner(const Frame *arguments, Error *error) {
    const char *owner = frame_field(arguments, "owner", NULL);
    Account account;

    if (!owner)
        return 0;
    int r = account_find(owner, &account, error);
    if (r < 0)
        return r;
    r = set_file_system_ids(&account);
    if (r < 0)
        return error_system(error, r, "cannot give files to %s, which only root may do", owner);
    return 0;
}
