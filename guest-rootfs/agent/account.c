/* Reads accounts straight from /etc/passwd and /etc/group, because a static program cannot use NSS. */
#include "account.h"

#include <grp.h>
#include <pwd.h>

#include "node-preload.h"
#include "text.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* A larger number would wrap around, or would be (uid_t)-1, which some calls take for "no change". Either
 * could leave a process as root. */
static bool parse_uid(const char *text, uid_t *ret) {
    uint64_t number;

    if (!text_to_number(text, &number))
        return false;
    if (number >= UINT32_MAX)
        return false;
    *ret = (uid_t)number;
    return true;
}

/* Looks the account up by `name`, or by `uid` if the name is NULL. */
static bool read_passwd(const char *name, uid_t uid, Account *ret) {
    auto_fclose FILE *file = fopen("/etc/passwd", "re");
    if (!file)
        return false;

    const struct passwd *entry;
    while ((entry = fgetpwent(file))) {
        bool matches = name ? str_equal(entry->pw_name, name) : entry->pw_uid == uid;
        if (!matches)
            continue;

        *ret = (Account){.uid = entry->pw_uid, .gid = entry->pw_gid};
        snprintf(ret->name, sizeof ret->name, "%s", entry->pw_name);
        snprintf(ret->home, sizeof ret->home, "%s", entry->pw_dir);
        snprintf(ret->shell, sizeof ret->shell, "%s", entry->pw_shell);
        return true;
    }
    return false;
}

int account_find(const char *user, Account *ret, Error *error) {
    uid_t uid = 0;
    bool numeric = parse_uid(user, &uid);

    if (read_passwd(numeric ? NULL : user, uid, ret))
        return 0;
    if (!numeric) {
        error_set(error, ESRCH, "the sandbox has no user %s", user);
        return error_reason(error, ESRCH, "unknown_user");
    }

    *ret = (Account){.uid = uid, .gid = uid, .home = "/tmp", .shell = "/bin/sh"};
    snprintf(ret->name, sizeof ret->name, "%s", user);
    return 0;
}

size_t account_groups(const Account *account, gid_t ret[static ACCOUNT_GROUPS_MAX]) {
    size_t count = 0;

    ret[count++] = account->gid;
    auto_fclose FILE *file = fopen("/etc/group", "re");
    if (!file)
        return count;

    const struct group *entry;
    while ((entry = fgetgrent(file)))
        STRV_EACH (member, entry->gr_mem)
            if (count < ACCOUNT_GROUPS_MAX && str_equal(*member, account->name))
                ret[count++] = entry->gr_gid;
    return count;
}

static void add_variable(Fields *fields, const char *name, const char *value) {
    char assignment[sizeof(Account) + sizeof SYSTEM_PATH];

    snprintf(assignment, sizeof assignment, "%s=%s", name, value);
    fields_add(fields, "env", assignment);
}

void account_add_environment(const Account *account, Fields *fields) {
    char path[sizeof account->home + sizeof "/.local/bin:" SYSTEM_PATH];

    snprintf(path, sizeof path, "%s/.local/bin:" SYSTEM_PATH, account->home);
    add_variable(fields, "PATH", path);
    add_variable(fields, "HOME", account->home);
    add_variable(fields, "USER", account->name);
    add_variable(fields, "LOGNAME", account->name);
    add_variable(fields, "SHELL", account->shell);
    add_variable(fields, "LANG", "C.UTF-8");
    if (node_is_installed())
        add_variable(fields, "NODE_OPTIONS", NODE_PRELOAD_OPTION);
}

int account_become(const Account *account) {
    gid_t groups[ACCOUNT_GROUPS_MAX];
    size_t count = account_groups(account, groups);

    if (setgroups(count, groups) < 0)
        return -errno;
    if (setgid(account->gid) < 0)
        return -errno;
    return posix_result(setuid(account->uid));
}
