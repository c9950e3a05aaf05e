#include "default-user.h"

#include <grp.h>
#include <pwd.h>

#include "text.h"

typedef struct User {
    char name[NAME_LENGTH_MAX + 1]; /* It is empty if no account that sbx can name fits. */
    uid_t uid;
    gid_t gid;
    char home[PATH_MAX];
} User;

static FILE *open_table(const char *etc, const char *name, const char *mode) {
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s", etc, name);
    return fopen(path, mode);
}

static bool parse_id(const char *text, uint64_t *ret) {
    return text_to_number(text, ret) && *ret < UINT32_MAX;
}

static int find_user(FILE *passwd, const char *text, User *ret, Error *error) {
    const struct passwd *entry;
    uint64_t uid = 0;

    bool is_number = parse_id(text, &uid);
    while ((entry = fgetpwent(passwd))) {
        if (is_number ? entry->pw_uid != uid : !str_equal(entry->pw_name, text))
            continue;
        *ret = (User){.uid = entry->pw_uid, .gid = entry->pw_gid};
        if (name_valid(entry->pw_name))
            snprintf(ret->name, sizeof ret->name, "%s", entry->pw_name);
        snprintf(ret->home, sizeof ret->home, "%s", entry->pw_dir ?: "/");
        return 0;
    }
    if (!is_number)
        return error_set(error, ESRCH, "USER names '%.64s', who is not in its /etc/passwd", text);
    /* Container run times give such a uid the same group and home. */
    *ret = (User){.uid = (uid_t)uid, .gid = 0, .home = "/"};
    return 0;
}

static int find_group(const char *etc, const char *text, gid_t *ret, Error *error) {
    const struct group *entry;
    uint64_t gid = 0;

    if (parse_id(text, &gid)) {
        *ret = (gid_t)gid;
        return 0;
    }
    auto_fclose FILE *groups = open_table(etc, "group", "re");
    while (groups && (entry = fgetgrent(groups)))
        if (str_equal(entry->gr_name, text)) {
            *ret = entry->gr_gid;
            return 0;
        }
    return error_set(error, ESRCH, "USER names the group '%.64s', which is not in its /etc/group", text);
}

static bool has_account(const json_t *accounts, const char *name) {
    const json_t *account;
    size_t i;

    json_array_foreach (accounts, i, account)
        if (str_equal(json_get_text(account, "name", ""), name))
            return true;
    return false;
}

static int add_account(FILE *passwd, User *user, json_t *accounts, Error *error) {
    /* An image that this one was built from may have taken the name. */
    snprintf(user->name, sizeof user->name, ADDED_USER_NAME);
    for (unsigned number = 2; has_account(accounts, user->name); number++)
        snprintf(user->name, sizeof user->name, ADDED_USER_NAME "-%u", number);

    if (fseek(passwd, 0, SEEK_END) < 0)
        return error_system(error, errno, "cannot write its /etc/passwd");
    int r = fprintf(passwd, "%s:*:%u:%u::%s:/bin/sh\n", user->name, user->uid, user->gid, user->home);
    if (r < 0 || fflush(passwd) != 0)
        return error_system(error, errno, "cannot write its /etc/passwd");

    json_t *account = json_pack("{s:s, s:I, s:I}", "name", user->name, "uid", (json_int_t)user->uid, "gid",
                                (json_int_t)user->gid);
    if (json_array_append_new(accounts, account) < 0)
        return error_oom(error);
    return 0;
}

int default_user_add(const char *etc, const char *user, json_t *answer, Error *error) {
    User found = {0};

    auto_free char *name = strdup(user);
    if (!name)
        return error_oom(error);
    char *group = name;
    (void)strsep(&group, ":");

    auto_fclose FILE *passwd = open_table(etc, "passwd", "r+e");
    if (!passwd)
        return error_system(error, errno, "cannot open its /etc/passwd");
    int r = find_user(passwd, name[0] ? name : "root", &found, error);
    if (r < 0)
        return r;

    gid_t own_gid = found.gid;
    if (group && group[0]) {
        r = find_group(etc, group, &found.gid, error);
        if (r < 0)
            return r;
    }
    if (found.name[0] == '\0' || found.gid != own_gid) {
        r = add_account(passwd, &found, json_object_get(answer, "accounts"), error);
        if (r < 0)
            return r;
    }
    if (json_object_set_new(answer, "user", json_string(found.name)) < 0)
        return error_oom(error);
    return 0;
}
